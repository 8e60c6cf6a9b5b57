"""Kernels as forks of a launcher that has already imported the large libraries. Each is still a process of its own."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.provisioning import LocalProvisioner

from bertcap.system.hub import REVISIONS
from bertcap.system.progress import PROGRESS_FILE
from bertcap.system.reads import READS_FILE

LAUNCHER = [sys.executable, "-Xfrozen_modules=off", "-m", "bertcap.study.launcher"]
CAN_FORK = sys.platform == "linux"  # macOS's libraries do not survive a fork
OWN_VARIABLES = (PROGRESS_FILE, READS_FILE, REVISIONS, "BERTCAP_KERNEL_LOCK")  # the others are read on import
TRANSFORMERS = ["transformers.modeling_utils", "transformers.models.auto.tokenization_auto"]
PRELOAD = {  # for a stage whose code reaches this module
    "bertcap.system.storage": "pandas pydantic.main matplotlib.backends.backend_agg matplotlib.pyplot",
    "bertcap.system.devices": "torch scipy.sparse tokenizers soundfile huggingface_hub.file_download",
    "bertcap.training.run": "torch._dynamo",  # which every optimiser imports
    "bertcap.augmentation.masked_lm": " ".join(TRANSFORMERS),
    "bertcap.report.tables": "pandas.io.formats.style scipy.optimize scipy.special",
}
_servers: dict[str, subprocess.Popen[str]] = {}
_lock = threading.Lock()


def worth_preloading(modules: Iterable[str]) -> list[str]:
    return ["ipykernel.debugger", *(name for module in modules for name in PRELOAD.get(module, "").split())]


def stop_servers() -> None:
    with _lock:
        while _servers:
            with suppress(OSError), _servers.popitem()[1] as server:
                server.kill()


class _Fork:
    """As much of `Popen` as Jupyter uses, for a process that is not our child."""

    stdin = stdout = stderr = None

    def __init__(self, pid: int) -> None:
        self.pid, self.process = pid, psutil.Process(pid)

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE:
                return None
        return 1

    def wait(self) -> int | None:
        return self.poll()  # Jupyter has polled until it ended

    def send_signal(self, number: int) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(number)


class Forking(LocalProvisioner):
    process: Any
    log_file: Path
    preload: Sequence[str] = ()

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        shared = dict(options["env"])
        shared.pop("JPY_PARENT_PID", None)  # under JupyterLab, this names the parent of the runner's own kernel
        own = {name: shared.pop(name) for name in OWN_VARIABLES if name in shared}
        request = {
            "arguments": cmd[len(LAUNCHER) :],
            "variables": own,
            "log": str(self.log_file),
            "preload": self.preload,
        }
        with _lock:
            key = json.dumps([shared, os.getcwd()], sort_keys=True)
            if key not in _servers or _servers[key].poll() is not None:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": options["stderr"]}
                _servers[key] = subprocess.Popen(
                    [*LAUNCHER, "--serve"], env=shared, text=True, start_new_session=True, **pipes
                )
            server = _servers[key]
            assert server.stdout
            try:
                print(json.dumps(request), file=server.stdin, flush=True)
                self.pid = self.pgid = int(server.stdout.readline())
                self.process = _Fork(self.pid)
            except (OSError, ValueError, psutil.Error):
                raise RuntimeError("its launcher ended") from None
        return self.connection_info
