"""The modules of earlier releases, which notebooks copied out with --init still import."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Under bertcap: an earlier module, and the modules that now hold its names.
MOVED: dict[str, tuple[str, ...]] = {
    "augmentation.library": ("augmentation.nlpaug_engine",),
    "captioning": ("trained.captioner",),
    "devices": ("system.devices",),
    "download": ("system.download",),
    "english": ("data.english",),
    "evaluation": ("trained.evaluation",),
    "hub": ("system.hub",),
    "limits": ("config.limits",),
    "models.layers": ("models.cpu_kernels",),
    "presets": ("config.presets",),
    "progress": ("system.progress",),
    "report.claims": ("analysis.claims", "analysis.second_looks"),
    "report.inference": ("analysis.intervals", "config.limits"),
    "report.results": ("analysis.results",),
    "report.setting": ("report.departures",),
    "runs": ("trained.runs",),
    "settings": ("config.settings",),
    "storage": ("system.storage", "system.formats"),
    "study.code": ("study.code_hashes",),
    "study.files": ("config.reader", "config.plain_yaml"),
    "study.locations": ("config.locations",),
    "study.recorded": ("study.published_runs",),
    "study.records": ("study.stage_records", "study.staleness"),
    "study.schema": ("config.schema", "config.arms", "config.validation"),
    "tensorfiles": ("system.tensorfiles",),
    "textfiles": ("system.textfiles",),
}


def homes(module: str) -> list[str]:
    """The modules that replace `module`; none if it is where it was."""
    package, _, name = module.partition(".")
    return [f"bertcap.{home}" for home in MOVED.get(name, ())] if package == "bertcap" else []


class EarlierPaths(MetaPathFinder, Loader):
    """A module that only moved is the new module itself. One that was split has the names of all its parts."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if homes(name) else None

    def exec_module(self, module: ModuleType) -> None:
        parts = list(map(import_module, homes(module.__name__)))
        if len(parts) == 1:
            sys.modules[module.__name__] = parts[0]
        for part in parts:
            vars(module).update({name: value for name, value in vars(part).items() if not name.startswith("__")})
