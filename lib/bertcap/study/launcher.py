"""Starting a stage's kernel: ipykernel, holding the stage's lock for as long as it lives.

With `--serve`, kernels are forks of this process, which imports PyTorch and its like once for all of them. It reads
one request per line, and ends with its input. It imports none of bertcap's own work, so each kernel reads that anew.
"""

import ctypes
import gc
import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

from filelock import FileLock
from ipykernel.kernelapp import IPKernelApp


def run_kernel(arguments: list[str]) -> None:
    with FileLock(os.environ.pop("BERTCAP_KERNEL_LOCK")):
        IPKernelApp.launch_instance(arguments)


def serve() -> list[str]:
    """Returns only in each fork, with its kernel's arguments."""
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever an import prints is no answer
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a finished kernel is gone at once
    for request in map(json.loads, sys.stdin):
        for name in request["preload"]:
            with suppress(Exception):  # the kernel will meet the same error, and report it
                import_module(name)
        gc.freeze()
        if os.fork() == 0:
            ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: the kernel ends when the server does
            os.setsid()
            os.write(answers, f"{os.getpid()}\n".encode())
            os.close(answers)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(os.open(request["log"], os.O_WRONLY | os.O_APPEND), 1)
            os.dup2(1, 2)
            os.environ.update(request["variables"])
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed()
            return request["arguments"]
    os._exit(0)  # an orderly exit unloads PyTorch first, and the kernels of a killed study would run on meanwhile


if __name__ == "__main__":
    if os.name == "posix":  # the thread that started us blocks some
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    run_kernel(serve() if sys.argv[1:] == ["--serve"] else sys.argv[1:])
