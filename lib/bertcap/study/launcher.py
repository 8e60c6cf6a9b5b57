"""A stage's kernel: ipykernel, holding the stage's lock for as long as it lives."""

import os

from filelock import FileLock
from ipykernel.kernelapp import IPKernelApp

if __name__ == "__main__":
    with FileLock(os.environ.pop("BERTCAP_KERNEL_LOCK")):
        IPKernelApp.launch_instance()
