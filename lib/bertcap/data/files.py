"""Finding the file that a caption table means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

SUFFIXES = {
    "image": {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"},
    "audio": {".wav", ".flac", ".ogg", ".oga", ".mp3", ".opus", ".aif", ".aiff"},
}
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
        for path in files_under(folder):
            if os.path.splitext(path)[1].lower() in self.suffixes:
                self.by_stem[self._loose(path.rpartition("/")[2])].append(path)

    def _stem(self, name: str) -> str:
        stem, suffix = os.path.splitext(unicodedata.normalize("NFC", name))
        return stem if suffix.lower() in self.suffixes else stem + suffix

    def _loose(self, name: str) -> str:
        return self._stem(name).strip().casefold()

    def find(self, name: str, *, exact_case: bool = False) -> list[str]:
        """The best matches: none, one, or several that are equally good.

        The exact name wins; then the same name in another format; then one that differs in case or in spaces
        around it. Among those, the file that shares most of the name's folders wins.
        """
        wanted = PurePosixPath(name)
        found = self.by_stem.get(self._loose(wanted.name), [])
        if exact_case:
            found = [path for path in found if self._stem(path.rpartition("/")[2]) == self._stem(wanted.name)]
        if len(found) < 2:
            return found

        def closeness(path: str) -> tuple[int, bool, bool, bool]:
            have = PurePosixPath(unicodedata.normalize("NFC", path))
            shared = len(os.path.commonprefix([have.parent.parts[::-1], wanted.parent.parts[::-1]]))
            same_stem = self._stem(have.name) == self._stem(wanted.name)
            return shared, have.parent == wanted.parent, have.name == wanted.name, same_stem

        best = max(map(closeness, found))
        found = [path for path in found if closeness(path) == best]
        one_name = len({self._stem(path) for path in found}) == 1  # in several formats: any will do
        return found[:1] if one_name else found
