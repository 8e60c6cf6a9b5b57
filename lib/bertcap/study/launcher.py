"""A stage's kernel: ipykernel, holding the stage's lock for as long as it lives."""

import os
import signal

from filelock import FileLock
from ipykernel.kernelapp import IPKernelApp

if __name__ == "__main__":
    if os.name == "posix":  # the thread that started us blocks some
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with FileLock(os.environ.pop("BERTCAP_KERNEL_LOCK")):
        IPKernelApp.launch_instance()
