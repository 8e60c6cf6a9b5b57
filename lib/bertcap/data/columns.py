"""Which of a caption table's columns hold the file, the id, the captions and the split."""

import re
from dataclasses import dataclass
from pathlib import Path

from bertcap.config.settings import Columns
from bertcap.data.files import is_media_name
from bertcap.data.tables import Record, column_name
from bertcap.errors import InputError, listing

# Column names as `column_name` writes them, the most specific first.
FILE_COLUMNS = (
    "filename", "file", "imagefile", "audiofile", "imagename", "imagefilename", "audiofilename", "imagepath",
    "audiopath", "filepath", "path", "image", "img", "photo", "picture", "audio", "sound", "clip", "wav",
)  # fmt: skip
ID_COLUMNS = ("youtubeid", "ytid", "imageid", "audioid", "clipid", "itemid", "cocoid", "imgid", "id")
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
PREDICTED = "captionpredicted|predictedcaption|prediction|candidate"
CAPTION_NAMES = ("caption", "text", "sentence", "description", "comment", "captionreference|reference", "annotation")
CAPTION_COLUMNS = [re.compile(rf"(?:{name})s?\d*") for name in (*CAPTION_NAMES, PREDICTED)]
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
NAMING = "name them with data.columns in a study file, or columns= in Python, or --columns"
NAMING_PREDICTIONS = "name them with --prediction-columns, such as id=question_id, or prediction_columns= in Python"


class ColumnsError(InputError):
    """The table lacks the columns that were named, or those that are needed."""


@dataclass(frozen=True)
class Chosen:
    roles: dict[str, str]  # id, file, split, a copy's original, and AudioCaps' start_time and audiocap_id
    captions: list[str]
    unused: list[str]

    def __str__(self) -> str:
        used = [f"{role} from {name}" for role, name in self.roles.items()] + [
            f"captions from {', '.join(self.captions)}"
        ]
        unused = f" Not used: {', '.join(self.unused)}." if self.unused else ""
        return f"Columns: {'; '.join(used)}.{unused}"


def _first(wanted: tuple[str, ...], names: list[str]) -> str | None:
    return next((name for name in wanted if name in names), None)


def caption_columns(names: list[str], given: Columns, predicted: bool = False) -> list[str]:
    if given.caption:
        return [name for name in map(column_name, given.caption) if name in names]
    patterns = [CAPTION_COLUMNS[-1], *CAPTION_COLUMNS] if predicted else CAPTION_COLUMNS
    return next(filter(None, ([name for name in names if pattern.fullmatch(name)] for pattern in patterns)), [])


def is_header(names: list[str], given: Columns) -> bool:
    keys = tuple(column_name(name) for name in (given.file, given.id) if name) or FILE_COLUMNS + ID_COLUMNS
    return bool(caption_columns(names, given) and _first(keys, names))


def holds_only_captions(names: list[str], given: Columns) -> bool:
    """Such a table has no column that could be an id, so its rows can only be told apart by their order."""
    named, filled = set(map(column_name, given.caption)), [name for name in names if name]
    if given.id or given.file or not filled:
        return False
    return all(name in named or any(pattern.fullmatch(name) for pattern in CAPTION_COLUMNS) for name in filled)


def no_header(path: Path, seen: list[str], predicted: bool) -> InputError:
    return ColumnsError(
        f"{path}: no header names both a caption column (caption, caption_1, text, description) and a file or id "
        f"column (file_name, image, audio, id). It has {listing(seen, 12)}; "
        f"{NAMING_PREDICTIONS if predicted else NAMING}"
    )


def choose_columns(records: list[Record], given: Columns, path: Path, predicted: bool) -> Chosen:
    """By the `given` names, or else by the usual ones. A file or split column is also known by its values."""
    names = list(dict.fromkeys(name for _, cells in records for name in cells))
    roles = {role: column_name(name) for role in ("id", "file", "split") if (name := getattr(given, role))}
    if absent := [name for name in (*roles.values(), *map(column_name, given.caption)) if name not in names]:
        raise ColumnsError(f"{path} has no column {absent[0]!r}; it has {listing(names, 12)}")
    captions = caption_columns(names, given, predicted)
    free = [name for name in names if name not in (*captions, *roles.values())]
    fits = {"file": is_media_name, "split": lambda cell: str(cell).strip().casefold() in SPLIT_NAMES}
    for role, usual in (("id", ID_COLUMNS), ("file", FILE_COLUMNS), ("split", SPLIT_COLUMNS)):
        if role in roles or (role == "file" and given.id):  # one who names the ids alone means them to name the files
            continue
        if name := _first(usual, free):
            roles[role] = name
        elif role in fits and (role == "split" or roles.get("id", "id") == "id"):  # a bare id may be a row's number
            # Under a name such as dataset_split one value is enough, so that a mistyped one is an error.
            enough = {name: any if role == "split" and name.endswith(role) else all for name in free}
            found = [name for name in free if enough[name](fits[role](cells.get(name)) for _, cells in records)]
            if len(found := [name for name in found if name not in roles.values()]) > 1:
                naming = NAMING_PREDICTIONS if predicted else NAMING
                raise InputError(f"{path}: {listing(found)} could each be the {role} column; {naming}")
            roles |= {role: found[0]} if found else {}
    if not captions or not roles.keys() & {"id", "file"}:
        raise no_header(path, names, predicted)
    if roles.get("id") == "youtubeid" and "starttime" in free:
        roles |= {"start_time": "starttime"} | ({"audiocap_id": "audiocapid"} if "audiocapid" in free else {})
    if "original" in free and "original" not in roles.values():
        roles["original"] = "original"
    return Chosen(roles, captions, [name for name in free if name not in roles.values()])
