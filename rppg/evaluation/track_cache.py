"""The cache of tracked videos. An entry is a file of rows, and an index that is written last to mark it as whole."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rppg.evaluation.tracking import fixed_box_rows, following_rows
from rppg.faces.canonical.crops import BACKDROP_CELLS
from rppg.faces.canonical.template import FPS, SIDE
from rppg.faces.clip import WINDOW_SIDE, TrackedClip
from rppg.faces.mean_face import TRACKED_INDICES
from rppg.faces.models import FaceModels
from rppg.faces.tracker import ModelFinder, Tracker
from vision.core.errors import InputError
from vision.data.pulses.record import PulseVideo
from vision.io.atomic import atomic_file, write_text
from vision.io.cache import cache_folder, is_intact, write_checksum
from vision.io.folder_source import TIMESTAMP_FILE
from vision.io.folders import visible_entries
from vision.io.frame_source import FrameSource, TimedFrame

_VERSION = 2  # Raise it when tracking or the rows change.
_FIELDS = [  # of a row after its frame, in the order of `TrackedClip`'s
    ("window", "<f8", 4),
    ("landmarks", "<f8", (len(TRACKED_INDICES), 2)),
    ("box", "<f8", (4, 2)),
    ("yaw_deg", "<f8"),
    ("rotation", "<f8", (3, 3)),
    ("valid", "?"),
    ("backdrop", "<f4", (BACKDROP_CELLS, 3)),
    ("keyframe", "?"),
    ("checksum", "<u4"),
]
_CHECKED_ROWS = 32
_HASH_SAMPLES = 16
_HASH_SAMPLE_BYTES = 2**16


class Stretch(NamedTuple):
    """Consecutive rows without a gap in time."""

    first_row: int
    first_tick: int  # its time, in frames at `FPS`
    length: int


class Index(NamedTuple):
    """What an entry's rows hold, and what reading the video found."""

    stretches: list[Stretch]
    frame_times_s: list[float]  # of every frame of the video
    warnings: list[str]
    damaged: bool = False


class CacheEntry(NamedTuple):
    """One video's place in the cache."""

    fingerprint: str
    rows: Path
    fixed_box: bool  # Whether the frames are cropped as the CanonicalPhys authors crop

    @classmethod
    def of(cls, video: PulseVideo, fixed_box: bool = False) -> Self:
        """Find a video's entry by its content, so that a data set may move."""
        path = video.path
        content = _digest([*filter(Path.is_file, visible_entries(path, strict=True))] if path.is_dir() else [path])
        timing = _digest([file for file in _timing_files(video) if file.is_file()])
        name = f"v{_VERSION}-{content}-{video.layout}-{timing}{'-fixed' * fixed_box}.rows"
        return cls(content, cache_folder("tracks") / name, fixed_box)

    def read_index(self) -> Index | None:
        """Return None unless the entry is whole. The rows may fill terabytes, so here only a few are checked."""
        if not is_intact(self.rows.with_suffix(".json")):
            return None
        try:
            stretches, *rest = json.loads(self.rows.with_suffix(".json").read_bytes())
            index = Index([Stretch(*stretch) for stretch in stretches], *rest)
            count = sum(stretch.length for stretch in index.stretches)
            for row in np.linspace(0, count - 1, min(count, _CHECKED_ROWS), dtype=int).tolist():
                self._read_rows(row, 1)
            return index if self.rows.stat().st_size == count * self._row.itemsize else None
        except (InputError, OSError, ValueError, TypeError):
            return None

    def write(self, source: FrameSource, models: FaceModels) -> None:
        """Track the face in a video, and store the pixels around it at `FPS`."""
        finder = ModelFinder(models)
        tracker = Tracker(finder)
        stretches: list[Stretch] = []
        frame_times_s = []

        def frames() -> Iterator[TimedFrame]:
            for frame in source:
                frame_times_s.append(frame.time_s)
                yield frame

        rows = fixed_box_rows(frames(), finder) if self.fixed_box else following_rows(frames(), tracker)
        with atomic_file(self.rows) as temporary, temporary.open("wb") as file:
            for number, (tick, values) in enumerate(rows):
                if not stretches or tick != stretches[-1].first_tick + stretches[-1].length:
                    stretches.append(Stretch(number, tick, 0))
                stretches[-1] = stretches[-1]._replace(length=stretches[-1].length + 1)
                row = np.array((*values, 0), self._row)
                row["checksum"] = _checksum(row, number)
                file.write(row.tobytes())
        warnings = [*source.warnings, *(f"{source.name}: {text}" for text in tracker.warnings[:5])]
        index_file = self.rows.with_suffix(".json")
        write_text(index_file, json.dumps(Index(stretches, frame_times_s, warnings, source.damaged)))
        write_checksum(index_file)

    def read(self, stretch: Stretch, start: int, count: int) -> TrackedClip:
        """Return `count` frames of a stretch, from `start` on."""
        rows = self._read_rows(stretch.first_row + start, count)
        return TrackedClip((stretch.first_tick + start) / FPS, *(rows[name].copy() for name in self._row.names[:-1]))

    @property
    def _row(self) -> Any:
        side = SIDE if self.fixed_box else WINDOW_SIDE
        return np.dtype([("frame", "u1", (side, side, 3)), *_FIELDS])

    def _read_rows(self, first: int, count: int) -> NDArray[np.void]:
        """Damage removes the index, so that the video is tracked again when it is next needed."""
        advice = "Start again, or resume, to track anew."
        try:
            rows = np.fromfile(self.rows, self._row, count, offset=first * self._row.itemsize)
        except OSError as error:
            raise InputError(f"{self.rows} has left the cache. {advice}") from error
        if len(rows) < count or any(row["checksum"] != _checksum(row, at) for at, row in enumerate(rows, first)):
            with suppress(OSError):
                self.rows.with_suffix(".json").unlink()
            raise InputError(f"{self.rows} in the cache is damaged. {advice}")
        return rows


def _timing_files(video: PulseVideo) -> list[Path]:
    """Return the tables beside a video that may give its frames' times."""
    path = video.path
    return [path / TIMESTAMP_FILE, path.parent / TIMESTAMP_FILE] if path.is_dir() else video.open().files[1:]


def _checksum(row: NDArray[np.void], number: int) -> int:
    """The row's number is part of it, so that rows cannot change places either."""
    return zlib.crc32(row.tobytes()[:-4], number)


def _digest(files: list[Path]) -> str:
    """Hash samples of the files. In a folder of images the names count too, as they give the order and the times."""
    digest = hashlib.sha256(repr([(file.name * (len(files) > 2), file.stat().st_size) for file in files]).encode())
    for path in files[:: max(1, len(files) // _HASH_SAMPLES)]:
        with path.open("rb") as file:
            last = max(0, path.stat().st_size - _HASH_SAMPLE_BYTES)
            for offset in np.unique(np.linspace(0, last, _HASH_SAMPLES, dtype=np.int64)).tolist():
                file.seek(offset)
                digest.update(file.read(_HASH_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
