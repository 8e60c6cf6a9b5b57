"""One study from start to end: check it, plan it, run what is out of date, and publish the results."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from bertcap.config.locations import study_files
from bertcap.config.reader import load_study
from bertcap.data.files import RESULTS_MARK
from bertcap.data.sources import BY_HAND, download_source
from bertcap.errors import InputError
from bertcap.study.code_hashes import forget_code
from bertcap.study.console import Screen, duration
from bertcap.study.execution import Options, Outcome, run_graph
from bertcap.study.front_page import FINDINGS_OF, HTML, LEFT_OUT, holds_findings, update_index
from bertcap.study.machine import cpu_precision, default_jobs, device_name
from bertcap.study.plan import Plan, PlannedRun
from bertcap.study.preflight import check_needs
from bertcap.study.publish import publish_runs, restate, shareable, withhold_recorded
from bertcap.study.recorded import (
    check_folder,
    choose_settings,
    keep_recorded,
    would_change_published,
    would_replace,
)
from bertcap.study.records import NOTEBOOK, earlier_revisions
from bertcap.study.reports import (
    FINDINGS_HOME,
    findings_stage,
    lesson_stages,
    publish_findings,
    publish_report,
    report_stage,
)
from bertcap.study.stage import KINDS, Stage
from bertcap.study.survey import Missing, Request, check_stages, out_of_date, survey
from bertcap.study.written import put
from bertcap.system.storage import read_json

WAIT_SECONDS = 5  # for a run that is just ending


class StagesFailed(InputError):
    pass


def make_plan(request: Request) -> Plan:
    study, arms = load_study(request.file, request.overrides)
    data, work = request.data, request.home / "work"
    if request.scheduler:  # its workers have another working folder
        data, work = data.absolute(), work.absolute()
    plan = Plan(request.file, study, arms, data, work)
    flags = request.force, request.accept_code_change, request.dry_run
    if request.overrides and would_change_published(plan, request.home, *flags):
        return Plan(request.file, study, arms, data, work / "explored")
    return plan


def run_study(request: Request, screen: Screen) -> Plan:
    forget_code()
    began = time.monotonic()
    plan, options = _begin(request, screen)
    if request.fill_in and not plan.problems:
        kept = len({run.name for run in [*plan.trials, *plan.runs] if run.recorded})
        screen.say(f"  {kept} of them are recorded already, and are kept.")
    at_risk = request.only in (None, "tune") and not (request.force or request.overrides or plan.problems)
    if at_risk and (loss := would_replace(plan, request.results)):
        plan.problems.append(loss)
    if request.only != "report":  # first without downloads or writes, to name everything that is missing at once
        check_stages(plan, plan.stages(request.last), request, options, screen, fetch=False)
    if request.dry_run:
        screen.say("Nothing is missing. Nothing was run.")
        return plan
    with _locked(request.home):
        if request.only != "report":
            _run_stages(plan, request, options, screen)
        if request.only in (None, "tune", "report"):
            _report(plan, request, replace(options, scheduler=None), screen)
    screen.say(f"Finished in {duration(time.monotonic() - began)}.")
    if request.only in (None, "tune", "report") and not request.overrides and request.file.stem not in LEFT_OUT:
        _front_page(plan, request, screen, findings=request.file.stem in FINDINGS_OF)
    return plan


def run_everything(demo: Request, screen: Screen) -> None:
    """The demo through every notebook; then the recorded studies' reports and findings, made anew from their scores."""
    plan, began = run_study(demo, screen), time.monotonic()
    files = [file for name, file in study_files().items() if name not in LEFT_OUT]
    recorded = [
        replace(demo, file=file, only="report") for file in files if (demo.out / file.stem / "study.json").exists()
    ]
    lessons, reports, quiet = lesson_stages(plan, demo.results), {}, Screen(quiet=True)
    screen.say(f"\nNotebooks 00 and 07 on the demo, and the reports of {len(recorded)} recorded studies", "bold")
    with ExitStack() as locks:
        for request in [demo, *recorded]:
            locks.enter_context(_locked(request.home))
        for request in recorded:
            own_plan, own_options = _begin(request, quiet)
            reports[_report_stage(own_plan, request, own_options, quiet)] = request.results
        options = replace(_options(demo, plan), scheduler=None)
        _run(list(survey([*lessons, *reports], options, dry=False)[0]), {}, options, screen)
        for stage in lessons:
            put(demo.results / "notebooks" / stage.notebook.name, shareable(stage.folder / NOTEBOOK))
        for stage, out in reports.items():
            publish_report(stage, out, redraw=demo.force)
    screen.say(f"Finished in {duration(time.monotonic() - began)}.")
    screen.say(f"\nThe demo: {demo.results / 'report.html'}", "bold")
    _front_page(plan, demo, screen, findings=True)
    if not recorded:
        screen.say(f"{demo.out} holds no recorded study. Their scores come with a clone of the repository.")


def _front_page(plan: Plan, request: Request, screen: Screen, *, findings: bool) -> None:
    """`findings` says whether the scores that those rest on may have changed."""
    if findings and holds_findings(request.out):
        stage, options = findings_stage(plan, request.out), replace(_options(request, plan), scheduler=None)
        with _locked(request.out / FINDINGS_HOME):
            _run(list(survey([stage], options, dry=False)[0]), {}, options, screen)
            publish_findings(stage, request.out, redraw=request.force)
        screen.say(f"The findings: {request.out / HTML} (and README.md, tables/, figures/)", "bold")
    elif page := update_index(request.out):
        screen.say(f"All the studies in this folder: {page}", "bold")


def run_unpublished(plan: Plan, request: Request, screen: Screen) -> None:
    """A plan's stages, whose results stay in its work folder."""
    options = _options(request, plan)
    check_stages(plan, plan.stages(), request, options, screen, fetch=False)
    with _locked(request.home):
        _run_stages(plan, request, options, screen)


def download(plan: Plan, request: Request, screen: Screen) -> None:
    for modality in plan.prepared:
        for source, folder in plan.downloads(modality):
            verb = "Would fetch" if request.dry_run else "Fetching"
            screen.say(f"{verb} {source.gives} from {source.url} into {folder}")
            if not request.dry_run:
                download_source(source, folder)
        if by_hand := BY_HAND.get(plan.study.parts[modality].data.layout):
            screen.say(f"{by_hand} cannot be downloaded automatically; see docs/data.md.")


def _begin(request: Request, screen: Screen) -> tuple[Plan, Options]:
    plan = make_plan(request)
    options = _options(request, plan)
    _introduce(plan, request, options, screen)
    check_folder(plan, request.home)
    if options.forced != KINDS:
        plan.revisions |= earlier_revisions(plan.work, request.results if request.fill_in else None)
    if plan.baselines:
        plan.revisions |= earlier_revisions(plan.work, plan.baselines.folder)
        plan.take_trunk(plan.baselines.folder)
    _settle(plan, request, options, dry=request.only != "report" or request.dry_run)
    return plan, options


def _options(request: Request, plan: Plan) -> Options:
    study = plan.study
    jobs = 1 if request.scheduler else request.jobs or default_jobs(study.threads, study.device)
    forced = () if not request.force else (request.last,) if request.only else KINDS
    return Options(
        jobs, study.threads, study.device, forced, request.accept_code_change, request.scheduler, study.cpu_precision
    )


def _introduce(plan: Plan, request: Request, options: Options, screen: Screen) -> None:
    where = f"on {request.scheduler}" if request.scheduler else f"{options.jobs} at a time"
    where += "" if request.scheduler else f" on the {device_name(options.device)}"
    sizes = {"arm": len(plan.arms), "tuning run": len({trial.name for trial in plan.trials}), "run": len(plan.runs)}
    counts = [f"{count} {noun}" if count == 1 else f"{count} {noun}s" for noun, count in sizes.items() if count]
    screen.say(f"Study {request.file.stem}: {', '.join(counts)}, {where}", "bold")
    if plan.baselines:
        names = ", ".join(entry["name"] for entry in plan.baselines.beside(plan.arms))
        screen.say(f"  Its baselines are recorded in {plan.baselines.folder}, and are not trained: {names}.")
    if not request.scheduler and cpu_precision(plan.study.cpu_precision) != plan.study.cpu_precision:
        screen.say("  Note: this processor has no bf16 instructions, so it computes in fp32.", "yellow")
    if request.only == "tune" and not plan.trials:
        raise InputError(f"--only tune: {request.file} has no search; give a section or an arm a `tune:`")
    if request.only == "tune" and not request.fill_in and any(request.results.glob("runs/*")):
        raise InputError(
            f"--only tune could unlist the runs in {request.results}; add --fill-in, or give another --out"
        )


def _searching(request: Request, options: Options) -> Options:
    """`--force --only train` redoes the study's runs, and not the searches before them."""
    return replace(options, forced=()) if request.only == "train" else options


def _settle(plan: Plan, request: Request, options: Options, dry: bool) -> None:
    """Keep what --fill-in may keep, and give each arm whose search is already complete its choice."""
    keep = partial(keep_recorded, out=request.results, accept_code=request.accept_code_change)
    fill_in = request.fill_in and not plan.problems
    if fill_in:
        keep(plan.trials)
    if not plan.problems:
        todo, _ = survey(plan.stages(runs=plan.trials), _searching(request, options), dry=dry)
        choose_settings(plan, request.results, todo)
    if fill_in:
        keep(plan.runs)


def _run_stages(plan: Plan, request: Request, options: Options, screen: Screen) -> None:
    """The searches first, so that no test score exists before every choice is made."""
    ran: set[Stage] = set()

    def run(runs: Sequence[PlannedRun], options: Options) -> None:
        later = out_of_date(plan, options) if request.fill_in else set()
        todo, kept = check_stages(plan, plan.stages(request.last, runs), request, options, screen, fetch=True, ran=ran)
        later -= {*todo, *kept}
        ends = {run.last for run in runs} if request.fill_in and request.only in (None, "tune") else set()

        def publish(stage: Stage, waiting: set[Stage]) -> None:
            if stage in ends:
                publish_runs(plan, request.file.stem, request.overrides, request.results, waiting | later)

        _run(list(todo), kept, options, screen, publish)
        ran.update(todo)

    if plan.baselines:  # other data is refused before anything is trained on it
        prepared = list(plan.prepared.values())
        todo, kept = check_stages(plan, prepared, request, options, Screen(quiet=True), fetch=True)
        _run(list(todo), kept, options, screen)
        ran.update(todo)
        for modality, stage in plan.prepared.items():
            features = read_json(stage.folder / "features.json", "features")["about"]
            plan.baselines.check_data(modality, read_json(stage.folder / "audit.json", "audit"), features)
    if plan.stages(runs=plan.trials):
        run(plan.trials, _searching(request, options))
        _settle(plan, request, replace(options, forced=()), dry=False)
    if request.only != "tune":
        run(plan.runs, options)


def _run(
    todo: list[Stage],
    kept: dict[Stage, Outcome],
    options: Options,
    screen: Screen,
    publish: Callable[[Stage, set[Stage]], None] | None = None,
) -> None:
    """After each stage that succeeds, `publish` is given it and the stages that are still to come."""
    if not todo:
        return
    waiting = set(todo)
    with screen.watching(todo) as show:

        def finished(stage: Stage, outcome: Outcome) -> None:
            show(stage, outcome)
            if publish and outcome.state in ("done", "kept"):
                waiting.remove(stage)
                publish(stage, waiting)

        outcomes = run_graph(todo, kept, options, finished)
    failed = [f"{stage}: {outcome.message}" for stage, outcome in outcomes.items() if outcome.state == "failed"]
    if failed:
        more = f"\n{len(failed) - 1} more failed." if failed[1:] else ""
        raise StagesFailed(f"{failed[0]}{more}\nWhat finished is kept, and the same command goes on from there.")


def _report(plan: Plan, request: Request, options: Options, screen: Screen) -> None:
    stage, out = _report_stage(plan, request, options, screen), request.results
    _run(list(survey([stage], options, dry=False)[0]), {}, options, screen)
    publish_report(stage, out, redraw=request.force)
    screen.say("\n" + (out / "summary.txt").read_text(encoding="utf-8"))
    screen.say(f"Report: {out / 'report.html'} (and README.md, report.ipynb, tables/, figures/, scores.csv)", "bold")


def _report_stage(plan: Plan, request: Request, options: Options, screen: Screen) -> Stage:
    """Publish the runs for it. Where they are not at hand, the report is made from what was published before."""
    out, waiting = request.results, out_of_date(plan, options) if request.only else set()
    if waiting and not plan.problems:  # finds the optional arms that were left out
        optional = [run.train for run in [*plan.trials, *plan.runs] if run.arm.optional and run.train in waiting]
        check_needs(plan, optional, fetch=False)
    waiting.intersection_update(plan.stages())
    in_part = (request.fill_in or request.only == "tune") and plan.done(waiting)
    if not plan.problems and (in_part or not waiting):
        publish_runs(plan, request.file.stem, request.overrides, out, waiting)
    elif (out / "study.json").exists():
        restate(plan, out)
        withhold_recorded(plan, out)
        screen.say("  The report uses the recorded scores; the runs themselves are not here, or not up to date.")
    else:
        raise Missing(f"{out} holds no scores to report on; run the study without --only")
    return report_stage(plan, out)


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
        try:
            yield
        finally:
            forks = sys.modules.get("bertcap.study.kernels")
            if forks:  # only a study that ran something has imported it
                forks.stop_servers()
