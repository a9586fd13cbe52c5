"""`rppg batch` measures every video under some folders, into one table."""

import csv
import io
import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from rppg.commands.options import check_outputs, read_settings
from rppg.faces.models import load_face_models
from rppg.pipeline.session import Session
from rppg.pipeline.settings import Settings
from rppg.signal.methods import NOT_MEDICAL
from vision.core.errors import InputError
from vision.io.atomic import write_text
from vision.io.folders import natural_key, search_tree, visible_entries
from vision.io.tables import escape_formula
from vision.io.video import VIDEO_SUFFIXES
from vision.io.video_source import open_frame_source

logger = logging.getLogger(__name__)
_COLUMNS = ("video", "bpm", "reliable", "snr_db", "seconds", "method", "reason", "warnings")


def run(options: Namespace) -> None:
    settings = read_settings(options)
    videos = list(dict.fromkeys(video for path in options.folders for video in _videos_under(path)))
    check_outputs(options, videos)
    if settings.region is None:
        load_face_models(settings.face_models)  # Its failure is no video's fault.
    rows: list[dict[str, object]] = []
    try:
        for video in videos:
            rows.append(_measure(video, settings, options.fps))
            logger.info("%s: %s", video, f"{rows[-1]['bpm']} bpm" if rows[-1]["reliable"] else rows[-1]["reason"])
    finally:  # After a Ctrl-C, the table has the videos that are done.
        if rows:
            write_text(options.csv, _as_csv(rows))
    answered = sum(bool(row["reliable"]) for row in rows)
    print(f"{answered} of {len(rows)} videos gave a heart rate. Wrote {options.csv}.\n{NOT_MEDICAL}")


def _videos_under(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    videos = [path] if path.is_file() else list(search_tree(path, _visit))
    if not videos:
        raise InputError(f"{path} holds no video files. For a folder of numbered images, use `measure`.")
    return iter(videos)


def _visit(path: Path) -> tuple[list[Path], list[Path]]:
    if path.is_dir():
        return [], sorted(visible_entries(path, strict=True), key=lambda entry: natural_key(entry.name))
    return [path] if path.suffix.lower() in VIDEO_SUFFIXES else [], []


def _measure(video: Path, settings: Settings, fps: float | None) -> dict[str, object]:
    """Return a video's row. One that cannot be measured has the error as its reason."""
    row: dict[str, object] = {"video": str(video), "reliable": False, "method": settings.chosen.name}
    with Session(settings, str(video)) as session:
        session.wait_for_network()
        try:
            result, _ = session.measure(open_frame_source(video, fps))
        except (InputError, OSError) as error:
            return row | {"reason": str(error)}
    numbers = {"bpm": result.bpm, "snr_db": result.snr_db, "seconds": session.time_s}
    rounded = {name: round(number, 1) for name, number in numbers.items() if number is not None}
    return row | rounded | {"reliable": result.reliable, "reason": result.reason, "warnings": " ".join(result.warnings)}


def _as_csv(rows: list[dict[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        cells = row | {"reliable": str(row["reliable"]).lower()}
        writer.writerow({name: escape_formula(cell) if isinstance(cell, str) else cell for name, cell in cells.items()})
    return text.getvalue()
