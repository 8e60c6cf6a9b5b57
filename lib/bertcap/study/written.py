"""written.json, the list of the files that bertcap wrote in a results folder. It removes no others."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bertcap.data.files import files_under
from bertcap.system.storage import as_json, read_json_if_whole, replacing

Part = Literal["runs", "report"]
WRITTEN = "written.json"
# Results of study format 2 or earlier may have no list. These are the names that bertcap could have written there.
RUN = r"(image|audio)-[a-z0-9_-]+-seed\d+"
TABLES_AND_FIGURES = (
    r"verdicts|seeds_needed|scores_by_phase|differences_by_(phase|decoding)|(image|audio)_(table[1-4]|all|augmented|"
    r"bert_decoder|cross_entropy|examples|setting|style|sweep|tuning|by_(amount|decoder|method|model))|"
    r"image_figure(1_by_p|2_by_method|3_by_d|4_captions|5_augmented)"
)
UNLISTED: dict[Part, str] = {
    "runs": rf"runs/{RUN}/(record\.json|evaluation\.json\.gz)|tuning/train-\w+/(record\.json|trial\.json\.gz)|"
    rf"notebooks/0[1-5]_[a-z_]+-({RUN}|image|audio)\.ipynb",
    "report": rf"predictions/{RUN}\.csv|(tables|figures)/({TABLES_AND_FIGURES})\.(csv|md|tex|png|svg)",
}


def put(path: Path, content: bytes) -> None:
    """Write only what differs, so that a second run touches nothing."""
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as temporary:
            temporary.write_bytes(content)


def publish_files(files: dict[str, bytes], out: Path, part: Part, *, tidy: bool = True, **notes: str) -> None:
    """With `tidy`, what an earlier version of the study published in this part and this one does not is removed."""
    lists = read_json_if_whole(out / WRITTEN, "written") or _unlisted(out)
    left = [name for name in lists[part] if name not in files]
    for name, content in files.items():
        put(out / name, content)
    for path in (out / name for name in left if tidy):
        if path.parent.resolve().is_relative_to(out.resolve()):  # the list may be someone else's
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # if that left it empty
    lists[part] = sorted(files if tidy else [*files, *left])
    put(out / WRITTEN, as_json("written", lists | notes).encode())


def _unlisted(out: Path) -> dict[str, list[str]]:
    folders = ("runs", "tuning", "notebooks", "predictions", "tables", "figures")
    names = [f"{folder}/{name}" for folder in folders for name in files_under(out / folder)]
    return {part: [name for name in names if re.fullmatch(pattern, name)] for part, pattern in UNLISTED.items()}
