"""What the terminal shows: the plan, each stage's progress, and how it ended."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import fmean

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bertcap.study.execution import Finished, Outcome
from bertcap.study.records import PROGRESS
from bertcap.study.stage import KINDS, Stage

LOG_SECONDS = 30  # between progress lines where the output is a file


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def seconds_left(spent: dict[str, list[float]], waiting: list[str], elapsed: float) -> float | None:
    """From the mean time of each kind of stage so far, at the pace so far. None until each waiting kind has one."""
    total = sum(map(sum, spent.values()))
    if not total or not spent.keys() >= set(waiting):
        return None
    return sum(fmean(spent[kind]) for kind in waiting) * elapsed / total


class Screen:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.quiet = quiet  # show only the live line

    def say(self, text: str = "", style: str | None = None) -> None:
        if not self.quiet:
            self.console.print(text, style=style)
            sys.stdout.flush()

    def plan(self, stages: list[Stage], reasons: dict[Stage, str], every: bool) -> None:
        for kind in KINDS:
            if own := [stage for stage in stages if stage.kind == kind]:
                why = Counter(reasons[stage] for stage in own if stage in reasons)
                counts = [f"{count} to run ({reason})" for reason, count in why.items()]
                kept = len(own) - why.total()
                counts += [f"{kept} up to date"] if kept else []
                self.say(f"  {kind:<9} {', '.join(counts)}")
                for stage in own if every else []:
                    self.say(f"      {stage.title}: {reasons.get(stage, 'up to date')}", "dim")
        if any(reason.startswith("code changed") for reason in reasons.values()):
            self.say("  If the edit cannot change results, --accept-code-change keeps the finished runs.")

    @contextmanager
    def watching(self, todo: list[Stage]) -> Iterator[Finished]:
        """Show the running stages' status lines, which they write to files so that a cluster's can be read too."""
        waiting, stop, since = list(todo), threading.Event(), time.time() - 1
        spent: dict[str, list[float]] = {}

        def lines() -> list[str]:
            found = []
            for stage in list(waiting):
                with suppress(OSError, ValueError):
                    path = stage.partial / PROGRESS
                    if path.stat().st_mtime >= since:
                        found.append(f"  ...     {stage}: {path.read_text(encoding='utf-8')}")
            return found

        def finished(stage: Stage, outcome: Outcome) -> None:
            waiting.remove(stage)
            count = f"[{len(todo) - len(waiting)}/{len(todo)}]"
            took = f" ({duration(outcome.seconds)})" if outcome.state == "done" else ""
            if outcome.state == "done":
                spent.setdefault(stage.kind, []).append(outcome.seconds)
            left = seconds_left(spent, [stage.kind for stage in waiting], time.time() - since)
            took += f"; about {duration(left)} left" if left else ""
            self.say(f"  {outcome.state:<7} {count} {stage}{took}", "red" if outcome.state == "failed" else None)
            if outcome.state == "failed":
                self.say("\n".join(f"          {line}" for line in outcome.message.splitlines()))

        def log() -> None:
            while not stop.wait(LOG_SECONDS):
                for line in lines():
                    self.say(line)

        if self.console.is_terminal or self.console.is_jupyter:
            with Live(console=self.console, transient=True, get_renderable=lambda: Text("\n".join(lines()))):
                yield finished
            return
        threading.Thread(target=log, daemon=True).start()
        try:
            yield finished
        finally:
            stop.set()
