"""Watching the processes that a test starts."""

import signal
import time
from contextlib import suppress

import psutil


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)
    return found


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell starts background jobs deaf to it


def children_of(process, program="study.launcher"):
    with suppress(psutil.Error):  # a short-lived child, such as git, may end under our eyes
        return [child for child in psutil.Process(process.pid).children() if program in str(child.cmdline())]


def alive(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return list(filter(running, processes))
