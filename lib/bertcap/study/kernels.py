"""Executing one notebook with papermill, always in this interpreter."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient.exceptions import DeadKernelError
from papermill.exceptions import PapermillExecutionError
from papermill.iorw import papermill_io

from bertcap.config.locations import PACKAGE
from bertcap.system.hub import REVISIONS
from bertcap.system.own_code import READS_FILE
from bertcap.system.progress import PROGRESS_FILE

# Kernels as forks of a launcher that has already imported the large libraries. Each is still a process of its own.

LAUNCHER = [sys.executable, "-Xfrozen_modules=off", "-m", "bertcap.study.launcher"]
CAN_FORK = sys.platform == "linux"  # macOS's libraries do not survive a fork
OWN_VARIABLES = (PROGRESS_FILE, READS_FILE, REVISIONS, "BERTCAP_KERNEL_LOCK")  # the others are read on import
EVERY_KERNEL = "ipykernel.debugger pandas pydantic.main matplotlib.backends.backend_agg matplotlib.pyplot"
TORCH = "torch scipy.sparse tokenizers soundfile huggingface_hub.file_download"
PRELOAD = {  # by the kind of stage
    "prepare": TORCH,
    "augment": f"{TORCH} transformers.modeling_utils transformers.models.auto.tokenization_auto",
    "train": f"{TORCH} torch._dynamo",  # which every optimiser imports
    "evaluate": TORCH,
    "report": "pandas.io.formats.style scipy.optimize scipy.special",
}
_servers: dict[str, subprocess.Popen[str]] = {}
_lock = threading.Lock()


def worth_preloading(kind: str, scores_by_model: bool = False) -> list[str]:
    modules = f"{EVERY_KERNEL} {PRELOAD[kind]}".split()
    if scores_by_model:
        modules += ["transformers.models.bert.modeling_bert", "transformers.models.auto.tokenization_auto"]
    return modules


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


logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures are reported by the runner
_managers: set[AsyncKernelManager] = set()
stopping = threading.Event()


class NotebookFailed(Exception):
    """The message names the cell and the cause."""


def leave_signals_to_main_thread() -> None:
    """A thread that is starting a kernel could take Ctrl-C, and the main thread would then sleep until a stage ends."""
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})


def stop_kernels() -> None:
    """Kill every running kernel, with its Java processes. Checkpoints are atomic, so nothing needs saving."""
    stopping.set()
    for manager in list(_managers):
        if pid := getattr(manager.provisioner, "pid", None):
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL) if os.name == "posix" else os.kill(pid, signal.SIGTERM)


def _socket_folder() -> str:
    """A socket's whole path must fit in about 100 bytes, which a cluster's TMPDIR may not leave room for."""
    usual = tempfile.gettempdir()
    return "/tmp" if os.name == "posix" and len(os.fsencode(usual)) > 70 else usual


def execute(
    notebook: Path,
    saved: Path,
    log: Path,
    parameters: dict[str, Any],
    environment: dict[str, str],
    lock: Path,
    preload: Sequence[str] = (),
    teaching: bool = True,
) -> None:
    """Run `notebook` into `saved`, which is kept as far as it got. The kernel prints to `log`, and holds `lock`."""
    source = nbformat.read(notebook, as_version=4)
    source.cells = [cell for cell in source.cells if teaching or "teaching" not in cell.metadata.get("tags", [])]
    search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    variables = (
        os.environ | environment | {"PYTHONPATH": search, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    )
    command = [*LAUNCHER, "-f", "{connection_file}"]
    variables["BERTCAP_KERNEL_LOCK"] = str(lock.absolute())
    # papermill changes into a folder that it remembers, for the whole process. After parallel calls it can
    # be left remembering an earlier one.
    papermill_io.get_handler("local").cwd(os.getcwd())
    mine: list[AsyncKernelManager] = []
    executing: list[Any] = []  # the notebook in memory; saving it after every cell would cost a second a stage

    with (
        tempfile.TemporaryDirectory(dir=_socket_folder()) as sockets,
        log.open("a", encoding="utf-8", buffering=1) as stream,
    ):

        class ThisInterpreter(AsyncKernelManager):
            @property
            def kernel_spec(self) -> KernelSpec:
                return KernelSpec(argv=command, language="python", display_name="Python 3")

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                if os.name == "posix":  # no ports to race for, and none open to other users
                    self.transport, self.ip = "ipc", f"{sockets}/kernel"
                self.connection_file = f"{sockets}/connection.json"
                if CAN_FORK:
                    self.provisioner = forking = Forking(
                        kernel_id=saved.parent.name, kernel_spec=self.kernel_spec, parent=self
                    )
                    forking.log_file, forking.preload = log, preload
                await super().start_kernel(**options | {"env": variables, "stdout": stream, "stderr": stream})
                mine.append(self)
                _managers.add(self)
                if stopping.is_set():
                    stop_kernels()

        try:
            papermill.execute_notebook(
                source,
                str(saved).replace("{", "{{").replace("}", "}}"),  # papermill treats the path as a template
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                log_output=True,
                stdout_file=stream,
                stderr_file=stream,
                start_timeout=300,
                kernel_manager_class=ThisInterpreter,
                shutdown_kernel="immediate",
                on_notebook_start=lambda notebook: executing.append(notebook),
            )
        except PapermillExecutionError as error:
            stream.write(re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback)) + "\n")
            ours = error.ename in (
                "InputError",
                "Unavailable",
                "Unreachable",
                "JavaFailed",
                "JavaTimedOut",
                "Damaged",
                "NewerFormat",
            )
            raise NotebookFailed(
                f"cell [{error.exec_count}]: {'' if ours else error.ename + ': '}{error.evalue}"
            ) from None
        except (DeadKernelError, RuntimeError) as error:
            if not executing:
                raise NotebookFailed(f"the kernel did not start ({error})") from None
            nbformat.write(executing[0], saved)
            begun = [cell for cell in executing[0].cells if cell.metadata.papermill.start_time]
            cell = sum(cell.cell_type == "code" and bool(cell.source.strip()) for cell in begun)
            raise NotebookFailed(f"cell [{cell}]: the kernel died, most often for lack of memory") from None
        finally:
            _managers.difference_update(mine)
