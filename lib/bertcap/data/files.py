"""Finding the file that a caption table means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from bertcap.errors import InputError, listing

SUFFIXES = {
    "image": {".jpg", ".jpeg", ".jfif", ".avif", ".heic", ".heif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"},
    "audio": {".wav", ".flac", ".ogg", ".oga", ".mp3", ".opus", ".aif", ".aiff", ".m4a", ".aac", ".wma"},
}
# Such files are found, so that they are reported for their format and not as missing.
UNREAD = dict.fromkeys([".heic", ".heif"], "JPEG or PNG") | dict.fromkeys([".m4a", ".aac", ".wma"], "WAV or FLAC")
UPLOADED = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")  # what Label Studio puts before a file's own name
RESULTS_MARK = "work/.bertcap"  # marks a folder of results


def files_under(folder: Path) -> Iterator[str]:
    """Relative paths of the files in a data folder, in order, without hidden files and without results."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or os.path.exists(os.path.join(parent, RESULTS_MARK)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        prefix = Path(parent).relative_to(folder).as_posix()
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in sorted(names) if name[0] != ".")


class Finder:
    """Looks a name up among a folder's photos or sounds, and never outside that folder."""

    def __init__(self, folder: Path, modality: str) -> None:
        self.suffixes = SUFFIXES[modality]
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.folders: set[str] = set()  # the names of those that hold such files
        for path in sorted(files_under(folder), key=lambda path: os.path.splitext(path)[1].lower() in UNREAD):
            if os.path.splitext(path)[1].lower() in self.suffixes:
                self.by_stem[self._loose(path.rpartition("/")[2])].append(path)
                self.folders.add(_folder(path))

    def _stem(self, name: str) -> str:
        stem, suffix = os.path.splitext(unicodedata.normalize("NFC", name))
        return stem if suffix.lower() in self.suffixes else stem + suffix

    def _loose(self, name: str) -> str:
        return self._stem(name).strip().casefold()

    def _closeness(self, name: str, path: str) -> tuple[int, bool, bool, bool]:
        wanted, have = PurePosixPath(name), PurePosixPath(unicodedata.normalize("NFC", path))
        shared = len(os.path.commonprefix([have.parent.parts[::-1], wanted.parent.parts[::-1]]))
        same_stem = self._stem(have.name) == self._stem(wanted.name)
        return shared, have.parent == wanted.parent, have.name == wanted.name, same_stem

    def find(self, name: str, *, exact_case: bool = False, named: Collection[str] = ()) -> list[str]:
        """The best matches: none, one, or several that are equally good.

        The exact name wins; then the same name in another format; then one that differs in case or in spaces
        around it. Among those, the file that shares most of the name's folders wins. A file in another folder
        is only a namesake if the name's own folder exists too, or if its folder is among those `named` for others.
        """
        base, folder = name.rpartition("/")[2], _folder(name)
        found = self.by_stem.get(self._loose(base), [])
        if exact_case:
            found = [path for path in found if self._stem(path.rpartition("/")[2]) == self._stem(base)]
        if folder:
            renamed = folder not in self.folders
            found = [p for p in found if _folder(p) in ("", folder) or (renamed and _folder(p) not in named)]
        if len(found) < 2:
            return found
        best = max(self._closeness(name, path) for path in found)
        found = [path for path in found if self._closeness(name, path) == best]
        one_name = len({self._stem(path) for path in found}) == 1  # in several formats: any will do
        return found[:1] if one_name else found

    def join(self, names: Collection[str]) -> dict[str, str]:
        """{name: file}, for those of a table's distinct names whose file is there. No file serves two names."""
        named, claims = set(map(_folder, names)), defaultdict(list)
        for name in names:
            paths = self.find(name, named=named) or self.find(UPLOADED.sub("", name), named=named)
            if len(paths) > 1:
                raise InputError(f"{name!r} could mean {listing(paths)}; give its folder in the caption file")
            for path in paths:
                claims[path].append(name)
        for path, rivals in claims.items():
            if len(rivals) > 1:
                best = max(self._closeness(name, path) for name in rivals)
                rivals[:] = [name for name in rivals if self._closeness(name, path) == best]
            if len(rivals) > 1:
                raise InputError(f"{listing(rivals)} could all mean {path!r}; name each file in one way")
        return {rivals[0]: path for path, rivals in claims.items()}


def _folder(path: str) -> str:
    """The name of the folder that a file is directly in."""
    return unicodedata.normalize("NFC", path.rpartition("/")[0].rpartition("/")[2]).casefold()


def is_media_name(text: object) -> bool:
    return isinstance(text, str) and any(text.rstrip().lower().endswith(tuple(ends)) for ends in SUFFIXES.values())


def is_within(file: str, folder: Path) -> bool:
    """Whether a caption table's name is that of a file in this folder. No name leads out of it."""
    return not Path(file).is_absolute() and ".." not in Path(file).parts and os.path.isfile(folder / file)
