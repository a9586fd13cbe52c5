"""`rppg measure` prints a video's heart rate, and writes its reports."""

import logging
from argparse import Namespace

from rppg.commands.options import check_outputs, read_settings
from rppg.pipeline.reports import text
from rppg.pipeline.reports.thumbnails import Thumbnails
from rppg.pipeline.session import Session
from rppg.signal.methods import NOT_MEDICAL
from vision.core.console import log_warnings
from vision.core.process import return_large_blocks
from vision.io.atomic import write_text
from vision.io.video_source import open_frame_source

logger = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    settings = read_settings(options)
    source = open_frame_source(options.video, options.fps)
    outputs = check_outputs(options, source.files)
    if settings.chosen.weights:
        return_large_blocks()
    thumbnails = Thumbnails()
    with Session(settings, source.name) as session:
        result, estimates = session.measure(source, thumbnails.add if options.report or options.overlay else None)
    log_warnings(result.warnings)
    summary = "".join(f"{label:12}{line}\n" for label, line in text.summary_rows(result).items())
    print(text.as_json(result) if options.json else summary + NOT_MEDICAL, flush=True)

    if options.csv:
        write_text(options.csv, text.windows_csv(result))
    if options.wave:
        write_text(options.wave, text.bvp_csv(result))
    if options.beats:
        write_text(options.beats, text.beats_csv(result))
    if options.report:
        from rppg.pipeline.reports.html import write_report  # Matplotlib's import takes longer than many measurements.

        write_report(options.report, options.video.name, result, estimates, thumbnails)
    if options.overlay:
        from rppg.pipeline.reports.overlay import write_overlay

        write_overlay(options.overlay, source, result, thumbnails)
    for path in outputs:
        logger.info("Wrote %s.", path)
