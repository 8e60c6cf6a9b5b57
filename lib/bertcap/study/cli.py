"""The command line: `python run_all.py` in a clone, `bertcap` once installed."""

import argparse
import errno
import io
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import bertcap
from bertcap.config.locations import HOME, NOT_STUDIES, copy_out, find_study, study_files
from bertcap.errors import InputError

# The tools' command lines. This module needs only the standard library, as --help must.

VERBS = {
    "score": "score a system's captions against references",
    "compare": "give the difference between two systems, runs or arms, with its interval",
    "augment": "write a caption table with copies of its training captions",
    "caption": "caption photos or sounds with a trained run",
    "rerun": "train a recorded run again, and say whether its score agrees",
}
SIDE = "a predictions file, a run's folder, or an arm such as results/flickr8k:bert; join several seeds with +"


def verb_parser(verb: str, program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{program} {verb}", description=VERBS[verb].capitalize() + ".", allow_abbrev=False
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print the result as JSON")
    if verb == "rerun":
        add("run", type=Path, help="a run's folder under results/STUDY/runs/")
        add("--data", type=Path, default=Path("data"), metavar="DIR", help="the folder that holds the data sets (data)")
        add("--out", type=Path, default=Path("results"), metavar="DIR", help="its work goes to DIR/rerun (results)")
        add("--code", type=Path, metavar="DIR", help="for a run with your own files: the folder of its study file")
        add("--download", action="store_true", help="first fetch the data that has a stable public address")
        return parser
    if verb == "score":
        add("predictions", type=Path, help="a caption table, COCO results, or a run's folder")
        add("references", type=Path, help="a caption table, or COCO annotations")
        add("--metrics", metavar="A,B", help="such as CIDEr,METEOR (those that need no Java)")
    elif verb == "compare":
        add("a", metavar="A", help=SIDE)
        add("b", metavar="B")
        add("--references", type=Path, metavar="FILE", help="not needed where both sides are runs or arms")
        add("--metric", default="CIDEr", help="such as BLEU-4, ROUGE-L or BERTScore (%(default)s)")
    elif verb == "augment":
        add("table", type=Path, help="a caption table; if it has splits, only its training captions get copies")
        add("--method", default="bert", help="bert, synonym, random or repeat (bert)")
        add("--seed", type=int, default=0)
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="an augment setting, such as p=0.3 or d=3")
    else:
        add("run", type=Path, help="flickr8k-photos, esc10-sounds, or a run's folder under results/STUDY/runs/")
        add("--code", type=Path, metavar="FILE", help="for a run of your own model: the file that defines it")
        add("paths", type=Path, nargs="+", metavar="path", help="files, or folders of them")
    if verb in ("score", "compare"):
        add("--tokenizer", default="bertcap", help="bertcap, or ptb for the official one, in Java (bertcap)")
        add("--prediction-columns", metavar="ROLE=NAME,...", help="of the predictions, such as id=question_id")
        add("--subset", action="store_true", help="use only the references of the items that have a prediction")
    else:
        add("--to", type=Path, required=verb == "augment", metavar="FILE", help="a .csv or .json file to write")
        add("--format", help="csv, coco, coco_results or karpathy (by the file's suffix)")
        add("--force", action="store_true", help="replace that file if it exists")
    if verb != "caption":
        add("--columns", metavar="ROLE=NAME,...", help="of the table or the references, such as file=img,caption=en")
    return parser


EXAMPLES = """examples:
  %(prog)s                                    the demo, and then every recorded study's report
  %(prog)s flickr8k --data ~/data --dry-run   what would run, and what is missing
  %(prog)s flickr8k --set seeds=0 --set arms=none,bert --set train.epochs=2
"""
RETRAIN = """To train the studies on real data again, which takes days on a few cores (docs/studies.md):
  {command} all --data DIR --out mine"""
# Jupyter drops a larger upload without a word, and its own limit is 10 MB.
UPLOADS = f"--ServerApp.tornado_settings={{'websocket_max_message_size': {500 << 20}}}"
# Whole test files in their given order, since a file's tests share costly fixtures.
IN_PARALLEL = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"]


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("should be a whole number, 1 or more")
    return int(text)


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        prog="python run_all.py" if Path(sys.argv[0]).name == "run_all.py" else "bertcap",
        description="Run a captioning study, and regenerate its tables and figures.",
        epilog=EXAMPLES
        + "\ntools, each with its own --help:\n"
        + "".join(f"  {v:<9} {text}\n" for v, text in VERBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = result.add_argument
    add("study", nargs="?", help=f"a YAML file, all, or one of: {', '.join(sorted(study_files()))}")
    add("--data", type=Path, default=Path("data"), metavar="DIR", help="the folder that holds the data sets (data)")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="where results go (results)")
    add("--set", action="extend", nargs=1, default=[], metavar="KEY=VALUE", help="override a setting; may be repeated")
    add(
        "--only",
        choices=["prepare", "augment", "tune", "train", "evaluate", "report"],
        help="go no further than this stage",
    )
    add("--dry-run", action="store_true", help="show the plan, its cost and everything that is missing; run nothing")
    add("--no-probe", action="store_true", help="leave out a dry run's short trials, and so its estimate of the cost")
    redo = result.add_mutually_exclusive_group().add_argument
    redo("--force", action="store_true", help="redo finished stages (with --only, that stage alone)")
    redo("--fill-in", action="store_true", help="keep the recorded runs, add the others, and record each as it ends")
    add("--accept-code-change", action="store_true", help="keep finished runs after a harmless edit, and record that")
    add("--download", action="store_true", help="first fetch the data that has a stable public address")
    add("--jobs", type=_positive, metavar="N", help="stages at a time (one per GPU, or as the cores allow)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, which must share the file system")
    instead = result.add_mutually_exclusive_group().add_argument
    instead("--lab", nargs=argparse.REMAINDER, help="open JupyterLab on the tour; later arguments go to it")
    instead("--test", nargs=argparse.REMAINDER, help="run the tests; later arguments go to pytest")
    instead("--lint", action="store_true", help="run ruff and mypy")
    instead("--init", type=Path, metavar="DIR", help="copy the notebooks and parameter files there, for editing")
    add("--rebuild", action="store_true", help="in a clone: first build its environment anew, as for a new GPU")
    add("--version", action="version", version=bertcap.__version__)
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it would take only one code page's letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    first, *rest = [*(sys.argv[1:] if arguments is None else arguments)] or [""]
    verb = first if first in VERBS and first not in study_files() else None  # a user's study of that name comes first
    given = verb_parser(verb, parser().prog).parse_args(rest) if verb else parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's stop is as Ctrl-C
    try:
        if verb == "rerun":
            return _rerun(given)
        if verb:
            from bertcap.tools.commands import run_verb

            return run_verb(verb, given)
        if given.rebuild:  # run_all.py takes the flag out where it has built the environment
            raise InputError(f"--rebuild: bertcap did not build {sys.prefix}; install PyTorch there again yourself")
        if given.no_probe and not given.dry_run:
            raise InputError("--no-probe goes with --dry-run")
        if given.init:
            copy_out(given.init)
            print(f"Copied notebooks/ and params/ to {given.init.resolve()}. Run bertcap in that folder to use them.")
            return 0
        if given.lab is not None:
            return _lab(given.lab)
        if given.test is not None:
            return _in_clone(["pytest", *(given.test or IN_PARALLEL)])
        if given.lint:
            return max(map(_in_clone, [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]))
        return _studies(given)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        advice = " Free some space and run the same command." if error.errno == errno.ENOSPC else ""
        print(f"Error: {error}.{advice}", file=sys.stderr)
    except KeyboardInterrupt:
        advice = "" if verb else " The same command goes on from the last checkpoint."
        print(f"\nStopped.{advice}", file=sys.stderr)
        return 130
    return 1


def _rerun(given: argparse.Namespace) -> int:
    from bertcap.study.console import Screen
    from bertcap.study.rerun import rerun

    values, words, disagrees = rerun(given, Screen(quiet=given.json))
    print(json.dumps(values, indent=1) if given.json else f"\n{words}")
    return int(disagrees)


def _module(arguments: list[str], folder: Path) -> int:
    """Run one of this environment's tools, with this copy of bertcap importable."""
    variables = {"PYTHONPATH": Path(bertcap.__file__).parents[1], "PATH": Path(sys.executable).parent}
    joined = {
        name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)])) for name, first in variables.items()
    }
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, env=os.environ | joined) as tool:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the tool gets Ctrl-C too, and decides
        signal.signal(signal.SIGTERM, lambda *_: tool.terminate())
        return tool.wait()


def _in_clone(arguments: list[str]) -> int:
    if not (HOME / "tests").is_dir():
        raise InputError("the tests and checks come with a clone of the repository, not with the installed package")
    return _module(arguments, HOME)


def _lab(arguments: list[str]) -> int:
    tour = Path("notebooks/00_tour.ipynb")
    project = Path() if tour.exists() or not (HOME / "tests").is_dir() else HOME
    if not (project / tour).exists():
        copy_out(project)
        print("Copied notebooks/ and params/ to this folder.")
    return _module(["jupyterlab", f"--LabApp.default_url=/lab/tree/{tour.as_posix()}", UPLOADS, *arguments], project)


def _studies(given: argparse.Namespace) -> int:
    from bertcap.study.console import Screen
    from bertcap.study.runner import download, make_plan, run_everything, run_study
    from bertcap.study.survey import Missing, Request

    screen, every = Screen(), given.study == "all"
    files = (
        [path for name, path in study_files().items() if name not in NOT_STUDIES]
        if every
        else [find_study(given.study or "demo")]
    )
    names = "only", "dry_run", "force", "accept_code_change", "jobs", "scheduler", "fill_in"
    flags = {name: getattr(given, name) for name in names}
    waiting, failed = [], []
    for file in files:
        request = Request(
            file, given.data.expanduser(), given.out.expanduser(), given.set, probe=not given.no_probe, **flags
        )
        try:
            if given.download:
                download(make_plan(request), request, screen)
            if given.study or given.set or given.only or given.dry_run:
                run_study(request, screen)
            else:
                run_everything(request, screen)
                screen.say(RETRAIN.format(command=parser().prog))
        except InputError as error:
            if not every:
                raise
            if isinstance(error, Missing):
                waiting.append(str(error))
            else:
                failed.append(f"{file.stem}: {error}")
        screen.say()
    for text in waiting:
        screen.say(text, "yellow")
    if failed:
        raise InputError("\n".join(failed))
    return 0
