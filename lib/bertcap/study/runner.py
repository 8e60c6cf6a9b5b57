"""One study from start to end: check it, plan it, run what is out of date, and publish the results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from bertcap.config.reader import load_study
from bertcap.data.files import RESULTS_MARK
from bertcap.errors import InputError
from bertcap.study.console import Screen, duration
from bertcap.study.graph import run_graph
from bertcap.study.machine import cpu_precision, default_jobs
from bertcap.study.plan import KINDS, Plan, Stage
from bertcap.study.preflight import check_needs, check_scoring
from bertcap.study.publish import check_withheld, publish_report, publish_runs, report_stage
from bertcap.study.published_runs import keep_recorded
from bertcap.study.stage_records import load_record, why_rerun
from bertcap.study.stages import Options, Outcome
from bertcap.system.storage import digest

WAIT_SECONDS = 5  # for a run that is just ending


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

    @property
    def home(self) -> Path:
        return self.out / self.file.stem

    @property
    def results(self) -> Path:
        """Exploring with --set never overwrites the recorded study."""
        return self.home / "explore" / digest(self.overrides)[:8] if self.overrides else self.home


class Missing(InputError):
    """The study is sound, but something that it needs is not on this machine."""


class StagesFailed(InputError):
    pass


def make_plan(request: Request) -> Plan:
    study, arms = load_study(request.file, request.overrides)
    data, work = request.data, request.home / "work"
    if request.scheduler:  # its workers have another working folder
        data, work = data.absolute(), work.absolute()
    return Plan(request.file, study, arms, data, work)


def run_study(request: Request, screen: Screen) -> Plan:
    began, plan = time.monotonic(), make_plan(request)
    jobs = 1 if request.scheduler else request.jobs or default_jobs(plan.study.threads, plan.study.device)
    forced = () if not request.force else (request.only,) if request.only else KINDS
    study = plan.study
    options = Options(
        jobs, study.threads, study.device, forced, request.accept_code_change, request.scheduler, study.cpu_precision
    )
    where = f"on {request.scheduler}" if request.scheduler else f"{jobs} at a time"
    sizes = {"arm": len(plan.arms), "run": len(plan.runs)}
    counts = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in sizes.items())
    screen.say(f"Study {request.file.stem}: {counts}, {where}", "bold")
    if not request.scheduler and cpu_precision(study.cpu_precision) != study.cpu_precision:
        screen.say("  Note: this processor has no bf16 instructions, so it computes in fp32.", "yellow")
    if fill_in := request.fill_in and not plan.problems:
        keep_recorded(plan, request.results, accept_code=request.accept_code_change)
        screen.say(f"  {sum(bool(run.recorded) for run in plan.runs)} of them are recorded already, and are kept.")
    if request.only != "report":  # first without downloads or writes, to name everything that is missing at once
        _check(plan, request, options, screen, fetch=False)
    if request.dry_run:
        screen.say("Nothing is missing. Nothing was run.")
        return plan
    publish = partial(publish_runs, plan, request.file.stem, request.overrides, request.results)
    with _locked(request.home):
        if request.only == "report":
            check_scoring(plan, fetch=False)
            todo, _ = _survey(plan.stages(), options, dry=bool(plan.problems))
            if not plan.problems:  # finds the optional arms that were left out
                check_needs(
                    plan, [stage for run in plan.runs if run.arm.optional and (stage := run.train) in todo], fetch=False
                )
            waiting = todo.keys() & plan.stages()
            current = not plan.problems and (not waiting or (fill_in and bool(plan.done(waiting))))
        else:
            todo, kept = _check(plan, request, options, screen, fetch=True)
            _run(list(todo), kept, options, screen, publish if fill_in and not request.only else None)
            current, waiting = True, set()
        if request.only in (None, "report"):
            if current:
                publish(waiting)
            _report(plan, request, replace(options, scheduler=None), screen, current)
    screen.say(f"Finished in {duration(time.monotonic() - began)}.")
    return plan


def _check(
    plan: Plan, request: Request, options: Options, screen: Screen, fetch: bool
) -> tuple[dict[Stage, str], dict[Stage, Outcome]]:
    last = request.only or "evaluate"
    notes = check_scoring(plan, fetch=fetch) if last in ("train", "evaluate") else []
    todo, kept = _survey(plan.stages(last), options, dry=not fetch)
    notes += check_needs(plan, list(todo), fetch=fetch)
    stages = plan.stages(last)  # without the optional arms that cannot run
    todo = {stage: reason for stage, reason in todo.items() if stage in stages}
    if fetch or request.dry_run or plan.problems:
        screen.plan(stages, todo, every=request.dry_run)
        for note in notes:
            screen.say(f"  Note: {note}.", "yellow")
    if all(run.not_run for run in plan.runs):
        plan.problems.append("none of the arms can run")
    if plan.problems:
        raise Missing(
            f"{request.file.stem} cannot run yet:" + "".join(f"\n  - {p}" for p in dict.fromkeys(plan.problems))
        )
    return todo, kept


def _survey(stages: list[Stage], options: Options, dry: bool) -> tuple[dict[Stage, str], dict[Stage, Outcome]]:
    """The stages that may have to run, with the reason, and the outcomes of those that are up to date."""
    todo: dict[Stage, str] = {}
    kept: dict[Stage, Outcome] = {}
    for stage in stages:
        record = load_record(stage)
        if stage.kind in options.forced:
            todo[stage] = "forced"
        elif record and any(earlier in todo for earlier in stage.inputs.values()):
            todo[stage] = "if its input changes"
        else:
            inputs = {name: kept[earlier].output for name, earlier in stage.inputs.items() if earlier in kept}
            if reason := why_rerun(stage, inputs, accept_code=options.accept_code, dry=dry):
                todo[stage] = reason
            elif record:
                kept[stage] = Outcome("kept", record["output"])
    return todo, kept


def _run(
    todo: list[Stage],
    kept: dict[Stage, Outcome],
    options: Options,
    screen: Screen,
    publish: Callable[[set[Stage]], None] | None = None,
) -> None:
    """After each evaluation, `publish` is given the stages that are still to come."""
    if not todo:
        return
    waiting = set(todo)
    with screen.watching(todo) as show:

        def finished(stage: Stage, outcome: Outcome) -> None:
            show(stage, outcome)
            if publish and stage.kind == "evaluate" and outcome.state in ("done", "kept"):
                waiting.remove(stage)
                publish(waiting)

        outcomes = run_graph(todo, kept, options, finished)
    if failed := [f"{stage}: {outcome.message}" for stage, outcome in outcomes.items() if outcome.state == "failed"]:
        more = f"\n{len(failed) - 1} more failed." if failed[1:] else ""
        raise StagesFailed(f"{failed[0]}{more}\nWhat finished is kept, and the same command goes on from there.")


def _report(plan: Plan, request: Request, options: Options, screen: Screen, current: bool) -> None:
    """Unless the work folder is `current`, the report is rebuilt from the scores that were published."""
    out = request.results
    if not (out / "study.json").exists():
        raise InputError(f"{out} holds no scores to report on; run the study without --only")
    if not current:
        check_withheld(plan, out)
        screen.say("  The report uses the recorded scores; the runs themselves are not here, or not up to date.")
    stage = report_stage(plan, out)
    _run(list(_survey([stage], options, dry=False)[0]), {}, options, screen)
    publish_report(stage, out)
    screen.say("\n" + (out / "summary.txt").read_text(encoding="utf-8"))
    screen.say(f"Report: {out / 'report.html'} (and README.md, report.ipynb, tables/, figures/, scores.csv)", "bold")


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    for name in ("work", "explore"):
        (home / name).mkdir(parents=True, exist_ok=True)
        if not (home / name / ".gitignore").exists():
            (home / name / ".gitignore").write_text("*\n")
    (home / RESULTS_MARK).touch()
    try:
        lock = FileLock(home / "work/locks/study", timeout=WAIT_SECONDS).acquire()
    except Timeout:
        raise InputError(f"another run is using {home}; wait for it to end, or give this one another --out") from None
    with lock:
        yield
