"""Finding the files that a pose or caption file names, after the data set has been moved, converted or downscaled.

`FileFinder` searches folders on disk. `EntryFinder` searches files that are already listed, also inside archives.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from vision.core.errors import name_some
from vision.io.archives import Entry
from vision.io.folders import find_entry, fold_name, visible_entries
from vision.io.images import IMAGE_SUFFIXES, WEB_IMAGE_SUFFIXES

_IMAGE_FOLDER = re.compile(r"images(?:_(\d+)|_\d+x\d+)?", re.IGNORECASE)


def listed_path(name: str) -> PurePosixPath:
    """Parse a path that may have been written on Windows."""
    return PurePosixPath(name.replace("\\", "/"))


def image_folders(root: Path) -> list[Path]:
    """Return the folder `images` and its downscaled copies such as `images_4`, largest first."""
    folders = [entry for entry in visible_entries(root) if _IMAGE_FOLDER.fullmatch(entry.name) and entry.is_dir()]
    return sorted(folders, key=downscale_factor)


def enclosing_image_folder(folder: Path, pose_file: Path) -> Path | None:
    """Return the `images`, `images_4` or `input` that is `folder` or holds it, unless that holds the whole capture."""
    for candidate in (folder.absolute(), *folder.absolute().parents):
        if pose_file.absolute().is_relative_to(candidate):
            break
        if _IMAGE_FOLDER.fullmatch(candidate.name) or candidate.name.lower() == "input":
            return candidate
    return None


def downscale_factor(folder: Path | PurePosixPath) -> int:
    """Return 4 for `images_4`, and 1 for a name that states no factor, such as `images_512x288`."""
    match = _IMAGE_FOLDER.fullmatch(folder.name)
    return int(match[1] or 1) if match else 1


class FileFinder:
    """Resolves listed names against `roots`, accepting any of `suffixes` and any letter case.

    All names that were listed in one folder are taken from the one candidate folder that has most of them. So a
    missing file is never replaced by one of the same name from somewhere else.
    """

    def __init__(self, roots: Sequence[Path], suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> None:
        self._roots = roots
        self._suffixes = suffixes
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, names: Sequence[str]) -> list[Path | None]:
        """Return the file for each name, or None where it is missing."""
        paths = [listed_path(name) for name in names]
        by_folder: dict[PurePosixPath, list[str]] = defaultdict(list)
        for path in paths:
            by_folder[path.parent].append(path.name)
        matches = {listed: self._best_match(listed, file_names) for listed, file_names in by_folder.items()}
        found: dict[PurePosixPath, Path] = {}
        owners: dict[Path, PurePosixPath] = {}
        for listed, (rank, files) in sorted(matches.items(), key=lambda match: match[1][0]):
            for name, file in zip(by_folder[listed], files, strict=False):
                # `left/1.png` and `right/1.png` cannot both have become `images/1.png`.
                if file and (owners.setdefault(file, listed) == listed or rank == 0):
                    found[listed / name] = file
        return [found.get(path) for path in paths]

    def tried(self, name: str) -> str:
        """List for a message the paths at which `name` was looked for, apart from other suffixes and cases."""
        path = listed_path(name)
        paths = [base.joinpath(*parts, path.name) for base, parts in self._candidate_folders(path.parent)]
        return name_some(list(dict.fromkeys(paths)), 8)

    def _best_match(self, listed: PurePosixPath, names: list[str]) -> tuple[int, list[Path | None]]:
        """Return the rank of the candidate folder that has most of `names`, and its file for each."""
        best: tuple[int, list[Path | None]] = (0, [None] * len(names))
        for rank, (base, parts) in enumerate(self._candidate_folders(listed)):
            folder: Path | None = base
            for part in parts:
                folder = folder and find_entry(folder, part)
            files = [folder and self._match(folder, name) for name in names]
            if files.count(None) < best[1].count(None):
                best = (rank, files)
            if all(files):
                break
        return best

    def _candidate_folders(self, listed: PurePosixPath) -> Iterator[tuple[Path, tuple[str, ...]]]:
        """Yield where a listed folder may be, likeliest first: as listed, then without more and more of its start."""
        parts = listed.parts[1:] if listed.is_absolute() else listed.parts
        for dropped in range(len(parts) + 1):
            for root in self._roots:
                if dropped < len(parts) or not listed.is_absolute():
                    yield root, parts[dropped:]
                if dropped > 0 or not parts or not _IMAGE_FOLDER.fullmatch(parts[0]):
                    yield from ((folder, parts[dropped:]) for folder in image_folders(root))
        if listed.is_absolute():
            yield from ((root, ()) for root in self._roots)
        if parts:  # This comes last, so that a copy of a capture uses its own images and not the original's.
            yield Path(listed), ()

    def _match(self, folder: Path, name: str) -> Path | None:
        if folder not in self._listings:
            by_name = {entry.name: entry for entry in visible_entries(folder)}
            self._listings[folder] = {fold_name(key): entry for key, entry in by_name.items()} | by_name
        listing = self._listings[folder]
        stem = folded = fold_name(name)
        while stem.endswith(self._suffixes):
            stem = stem.rpartition(".")[0]
        suffixes = (*self._suffixes, *(suffix * 2 for suffix in self._suffixes))  # Converters write `a.png.png`.
        spellings = (name, folded, *(base + suffix for base in (stem, folded) for suffix in suffixes))
        return next((listing[key] for key in spellings if key in listing and listing[key].is_file()), None)


class EntryFinder:
    """Resolves listed names against `entries`, in any letter case, and with or without an image suffix."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            name = fold_name(entry.name)
            self._by_name[name].append(entry)
            if entry.suffix in WEB_IMAGE_SUFFIXES:
                self._by_name[name.rpartition(".")[0]].append(entry)

    def find(self, names: Iterable[str], source: Entry) -> dict[str, Entry | None]:
        """Map each name that the file `source` lists to its entry, or to None if it is missing or ambiguous."""
        paths = {name: _folded_parts(name) for name in names}
        uses = Counter(parts[-1] for parts in set(paths.values()))
        return {name: self._match(name, parts, source, uses[parts[-1]] == 1) for name, parts in paths.items()}

    def _match(self, name: str, parts: tuple[str, ...], source: Entry, is_unique: bool) -> Entry | None:
        candidates = self._by_name.get(parts[-1], [])
        expected = source.sibling(name)
        for entry in candidates:
            if os.path.normpath(str(entry)) == expected:
                return entry
        for file in [expected, name] if len(parts) > 1 else [expected]:
            if os.path.isfile(file):  # noqa: PTH113
                return Entry(str(Path(file).absolute()))
        scores = {}  # How many of the listed folders match from the end, then how near to `source` the entry lies.
        for entry in candidates:
            folders = _folded_parts(str(entry))[:-1]
            listed_folders = os.path.commonprefix([folders[::-1], parts[-2::-1]])  # noqa: RUF071 (by whole names)
            source_folders = os.path.commonprefix([folders, _folded_parts(str(source))[:-1]])  # noqa: RUF071
            scores[entry] = (len(listed_folders), len(source_folders))
        best = [entry for entry, score in scores.items() if score == max(scores.values())]
        if not best or (len(best) > 1 and len({entry.read() for entry in best}) > 1):
            return None
        # Where rows name `a/1.jpg` and `b/1.jpg`, and one is missing, it must not get the other's image.
        return best[0] if is_unique or scores[best[0]][0] >= max(1, len(parts) - 1) else None


def _folded_parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in fold_name(path).replace("\\", "/").split("/") if part not in ("", ".")) or ("",)
