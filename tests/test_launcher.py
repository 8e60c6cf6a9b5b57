"""The process that forks the kernels."""

import json
import subprocess
import sys

import psutil
import pytest

from bertcap.config.locations import PACKAGE
from processes import alive, wait_for

SERVER = f"""
import atexit, signal, sys
sys.path.insert(0, {str(PACKAGE.parent)!r})
from bertcap.study.launcher import serve

atexit.register(signal.pause)  # stands for PyTorch, which is slow to unload
serve()
signal.pause()  # the kernel
"""


@pytest.mark.skipif(sys.platform != "linux", reason="kernels are forked only on Linux")
def test_kernels_end_with_their_study_however_slowly_the_server_would_exit(tmp_path):
    (tmp_path / "log").touch()
    request = {"preload": [], "log": str(tmp_path / "log"), "variables": {}, "arguments": []}
    with subprocess.Popen([sys.executable, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            server.stdin.write(f"{json.dumps(request)}\n".encode())
            server.stdin.flush()
            kernel = psutil.Process(int(server.stdout.readline()))
            assert alive([kernel])
            server.stdin.close()  # as when the study is killed
            wait_for(lambda: not alive([kernel]), seconds=30)
        finally:
            server.kill()
