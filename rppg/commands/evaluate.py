"""`rppg evaluate`."""

import logging
from argparse import Namespace
from pathlib import Path

from rppg.commands.outputs import PAGE, TABLE, check_outputs
from rppg.evaluation import tables
from rppg.evaluation.datasets import GENERATED, Protocol, evaluate
from rppg.network.sources import choose_method
from rppg.recording import MIN_SECONDS
from vision.data.pulses.discovery import find_videos
from vision.errors import InputError
from vision.io.atomic import write_text
from vision.io.text import read_text

logger = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    if options.window and options.window < MIN_SECONDS:
        raise InputError(f"--window must be at least {MIN_SECONDS} s, or 0 for whole videos.")
    method = choose_method(options.method, options.weights)
    check_outputs(options, {"csv": TABLE, "report": PAGE}, [])
    _protect_traces(options.csv)
    for dataset in set(options.datasets) - {GENERATED}:
        find_videos(dataset)  # A slip in the last path should not wait for the first set's scores.
    protocol = Protocol(options.window or None, tuple(options.subjects), options.face_models, options.device)
    evaluations = [evaluate(dataset, method, protocol) for dataset in options.datasets]
    print(tables.as_json(evaluations) if options.json else tables.as_text(evaluations), flush=True)
    if options.csv:
        write_text(options.csv, tables.as_csv(evaluations))
        logger.info("Wrote %s.", options.csv)
    if options.report:
        from rppg.evaluation.report import write_report  # Matplotlib's import is slow.

        write_report(options.report, evaluations)
        logger.info("Wrote %s.", options.report)


def _protect_traces(path: Path | None) -> None:
    if path and path.exists() and not tables.as_csv([]).startswith(read_text(path, 40)):
        raise InputError(f"{path} exists, and is no earlier evaluation. Give --csv another name.")
