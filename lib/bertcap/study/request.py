"""What the user asked of a study: which file, where its data and results are, and how far to go."""

from dataclasses import dataclass, field
from pathlib import Path

from bertcap.system.storage import digest


@dataclass(frozen=True)
class Request:
    file: Path
    data: Path = Path("data")
    out: Path = Path("results")
    overrides: list[str] = field(default_factory=list)
    only: str | None = None
    dry_run: bool = False
    force: bool = False
    accept_code_change: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    fill_in: bool = False
    probe: bool = False  # a dry run also tries each kind of work, and estimates the cost

    @property
    def last(self) -> str:
        """The last kind of stage to run. A search's runs end with training."""
        return "train" if self.only == "tune" else self.only or "evaluate"

    @property
    def home(self) -> Path:
        return self.out / self.file.stem

    @property
    def results(self) -> Path:
        """Exploring with --set never overwrites the recorded study."""
        return self.home / "explore" / digest(self.overrides)[:8] if self.overrides else self.home
