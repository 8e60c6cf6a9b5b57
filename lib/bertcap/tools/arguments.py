"""The command lines of score, compare, augment and caption. It needs only the standard library, as --help must."""

import argparse
from pathlib import Path

VERBS = {
    "score": "score a system's captions against references",
    "compare": "give the difference between two systems, runs or arms, with its interval",
    "augment": "write a caption table with copies of its training captions",
    "caption": "caption photos or sounds with a trained run",
}
SIDE = "a predictions file, a run's folder, or an arm such as results/flickr8k:bert; join several seeds with +"


def verb_parser(verb: str, program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"{program} {verb}", description=VERBS[verb].capitalize() + ".", allow_abbrev=False
    )
    add = parser.add_argument
    if verb == "score":
        add("predictions", type=Path, help="a caption table, COCO results, or a run's folder")
        add("references", type=Path, help="a caption table, or COCO annotations")
        add("--metrics", metavar="A,B", help="such as CIDEr,METEOR (those that need no Java)")
    elif verb == "compare":
        add("a", metavar="A", help=SIDE)
        add("b", metavar="B")
        add("--references", type=Path, metavar="FILE", help="not needed where both sides are runs or arms")
        add("--metric", default="CIDEr", help="one that is a mean over items, such as ROUGE-L (%(default)s)")
    elif verb == "augment":
        add("table", type=Path, help="a caption table; if it has splits, only its training captions get copies")
        add("--method", default="bert", help="bert, synonym, random or repeat (bert)")
        add("--seed", type=int, default=0)
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="an augment setting, such as p=0.3 or d=3")
    else:
        add("run", type=Path, help="flickr8k-photos, esc10-sounds, or a run's folder under results/STUDY/runs/")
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
    add("--json", action="store_true", help="print the result as JSON")
    return parser
