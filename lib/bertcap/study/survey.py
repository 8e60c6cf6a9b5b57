"""What the user asked of a study, which stages have to run for that, and whether all that they need is there."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from pathlib import Path

from bertcap.errors import InputError
from bertcap.study.console import Screen
from bertcap.study.estimate import bytes_needed, check_room, estimate, shares
from bertcap.study.execution import Options, Outcome
from bertcap.study.plan import Plan
from bertcap.study.preflight import check_device, check_needs, check_scoring, check_seeds
from bertcap.study.records import load_record, why_rerun
from bertcap.study.stage import Stage
from bertcap.system.storage import digest

# What the user asked of a study: which file, where its data and results are, and how far to go.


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


# Which of a study's stages have to run, and whether all that they need is there.


class Missing(InputError):
    """The study is sound, but something that it needs is not on this machine."""


def out_of_date(plan: Plan, options: Options) -> set[Stage]:
    """The stages that are not up to date, whatever --force says."""
    check_scoring(plan, fetch=False)
    return set(survey(plan.stages(), replace(options, forced=()), dry=bool(plan.problems))[0])


def check_stages(
    plan: Plan,
    stages: list[Stage],
    request: Request,
    options: Options,
    screen: Screen,
    fetch: bool,
    ran: Container[Stage] = (),
) -> tuple[dict[Stage, str], dict[Stage, Outcome]]:
    notes = check_scoring(plan, fetch=fetch) if request.last in ("train", "evaluate") else []
    todo, kept = survey(stages, options, dry=not fetch, ran=ran)
    notes += check_needs(plan, list(todo), fetch=fetch)
    notes += check_seeds(plan)
    if request.dry_run or (not fetch and any(stage.local for stage in todo)):  # those read files from outside the data
        from bertcap.study.data_checks import check_data  # which brings pandas

        notes += check_data(plan, todo)
    notes += check_device(plan) if todo and not request.scheduler else []
    runnable = set(plan.stages())  # without the optional arms that cannot run
    stages, todo = [s for s in stages if s in runnable], {s: reason for s, reason in todo.items() if s in runnable}
    if pending := sum(run.pending and not run.not_run for run in plan.runs):
        notes.append(f"{pending} runs wait for the search, which is listed here under train")
    expected = shares(plan, todo, request.last) if request.only != "tune" else dict.fromkeys(todo, 1.0)
    probing = request.dry_run and request.probe and expected and not (plan.problems or request.scheduler)
    if not probing:
        notes += check_room(plan, bytes_needed(todo))
    if fetch or request.dry_run or plan.problems:
        screen.plan(stages, todo, every=request.dry_run)
        for note in notes:
            screen.say(f"  Note: {note}.", "yellow")
    if probing:
        screen.say("  Trying each kind of work for a few seconds, to estimate the cost.")
        lines, disk = estimate(plan, expected, options)
        check_room(plan, disk)
        for line in lines:
            screen.say(f"  {line}")
    if all(run.not_run for run in plan.runs):
        plan.problems.append("none of the arms can run")
    if plan.problems:
        raise Missing(
            f"{request.file.stem} cannot run yet:" + "".join(f"\n  - {p}" for p in dict.fromkeys(plan.problems))
        )
    return todo, kept


def survey(
    stages: list[Stage], options: Options, dry: bool, ran: Container[Stage] = ()
) -> tuple[dict[Stage, str], dict[Stage, Outcome]]:
    """The stages that may have to run, with the reason, and the outcomes of the others. None is forced twice."""
    todo: dict[Stage, str] = {}
    kept: dict[Stage, Outcome] = {}
    for stage in stages:
        record = load_record(stage)
        if stage.kind in options.forced and stage not in ran:
            todo[stage] = "forced"
        elif record and any(earlier in todo for earlier in stage.inputs.values()):
            todo[stage] = "if its input changes"
        else:
            inputs = {name: kept[earlier].output for name, earlier in stage.inputs.items() if earlier in kept}
            reason = why_rerun(stage, inputs, accept_code=options.accept_code, dry=dry)
            if reason:
                todo[stage] = reason
            elif record:
                kept[stage] = Outcome("kept", record["output"])
    return todo, kept
