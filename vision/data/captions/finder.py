"""Finding the image that a caption file names, though it may have been written for another layout or machine."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from vision.data.captions.record import PICTURE_SUFFIXES
from vision.io.archives import Entry


class ImageFinder:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            name = _parts(entry.name)[-1]
            self._by_name[name].append(entry)
            if entry.suffix in PICTURE_SUFFIXES:
                self._by_name[name.rpartition(".")[0]].append(entry)

    def find_all(self, names: Iterable[str], source: Entry) -> dict[str, Entry | None]:
        """`source` is the caption file, which relative names start from."""
        paths = {name: _parts(name) for name in names}
        uses = Counter(parts[-1] for parts in {tuple(parts) for parts in paths.values()})
        return {name: self._find(name, parts, source, uses[parts[-1]] == 1) for name, parts in paths.items()}

    def _find(self, name: str, parts: list[str], source: Entry, named_once: bool) -> Entry | None:
        candidates, tried = self._by_name.get(parts[-1], []), beside(source, name)
        if exact := [entry for entry in candidates if os.path.normpath(str(entry)) == tried]:
            return exact[0]
        if os.path.isfile(tried):  # noqa: PTH113
            return Entry(tried)
        if len(parts) > 1 and os.path.isfile(name):  # noqa: PTH113
            return Entry(str(Path(name).absolute()))
        home = _parts(str(source))[:-1]
        fits = {entry: _fit(_parts(str(entry))[:-1], parts[:-1], home) for entry in candidates}
        best = [entry for entry, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and len({entry.read() for entry in best}) > 1:
            return None
        # Where rows name `a/1.jpg` and `b/1.jpg`, and one is missing, it must not get the other's picture.
        return best[0] if best and (named_once or fits[best[0]][0] >= max(1, len(parts) - 1)) else None


def beside(source: Entry, name: str) -> str:
    return os.path.normpath(Path(str(source)).parent / name.replace("\\", "/"))


def _parts(path: str) -> list[str]:
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".")] or [""]


def _fit(folders: list[str], named: list[str], home: list[str]) -> tuple[int, int]:
    """How many of the named folders match from the end, and how near the caption file the image lies."""
    return _shared(folders[::-1], named[::-1]), _shared(folders, home)


def _shared(first: list[str], second: list[str]) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 (lists are compared by whole names)
