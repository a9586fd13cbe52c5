"""`rppg live` prints the heart rate from a camera every second."""

import logging
import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from rppg.commands.options import read_settings
from rppg.pipeline.stream import Stream, Update
from rppg.signal.methods import NOT_MEDICAL
from vision.core.background import read_ahead
from vision.core.console import log_warnings, user_path
from vision.io.frame_source import FrameSource
from vision.io.live import Camera, RealTimePlayback
from vision.io.video_source import open_frame_source

logger = logging.getLogger(__name__)
_BUFFERED_FRAMES = 60  # An analysis may take this long without making a frame late.


def run(options: Namespace) -> None:
    name = options.source
    source = (
        Camera(int(name)) if name.isdecimal() else RealTimePlayback(open_frame_source(user_path(name), options.fps))
    )
    last_reason = None
    warned: set[str] = set()
    with Stream(**vars(read_settings(options))) as stream:
        logger.info("Reading %s. Ctrl-C stops. %s", source.name, NOT_MEDICAL)
        for update in _updates(stream, source, options.seconds or math.inf):
            log_warnings(text for text in (*source.warnings, *update.warnings) if text not in warned)
            warned.update(source.warnings)
            status = update.status if update.bpm is None else f"{update.bpm:.0f} bpm  (signal {update.snr_db:+.0f} dB)"
            reason = f": {update.reason}" if update.reason and update.reason != last_reason else ""
            print(f"{int(update.time_s):4d} s  {status}{reason}", flush=True)
            last_reason = update.reason


def _updates(stream: Stream, source: FrameSource, seconds: float) -> Iterator[Update]:
    with closing(read_ahead(source, _BUFFERED_FRAMES)) as frames:
        for frame in frames:
            yield from filter(None, [stream.push(frame.pixels, frame.time_s)])
            if frame.time_s >= seconds:
                return
    logger.info("No more frames came from %s.", source.name)
