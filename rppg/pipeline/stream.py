"""`rppg.Stream`, which takes frames as they come and gives a heart rate every second."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from rppg.pipeline.session import Session
from rppg.pipeline.settings import Settings
from rppg.signal.advice import describe
from rppg.signal.segment import MIN_SECONDS
from vision.core.errors import InputError
from vision.io.frame_source import FrameArray

_HISTORY_S = 20
_FACE_LOST_S = 0.8


@dataclass(frozen=True)
class Update:
    """The heart rate in the latest 10 s of a stream."""

    time_s: float
    """The time of the latest frame, counted from the first."""
    status: Literal["no face", "hold still", "unreliable", "reliable"]
    """It is `hold still` until the face has been in view for 5 s."""
    bpm: float | None = None
    """The heart rate, or None unless the status is `reliable`."""
    snr_db: float | None = None
    reason: str | None = None
    """Why there is no rate, and what to change."""
    warnings: list[str] = field(default_factory=list)
    """Those that are new since the last update."""


class Stream:
    """Measures frames that a program hands in one by one. It keeps 20 s, so its memory does not grow.

    The arguments are those of `rppg.measure`. Use it in a `with` block or call `close`, which ends its thread.
    """

    def __init__(
        self,
        *,
        method: str | None = None,
        weights: str | os.PathLike[str] | None = None,
        face: int | None = None,
        region: Sequence[int] | Literal["full"] | None = None,
        face_models: str | os.PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        settings = Settings.from_arguments(method, weights, face, region, face_models, device)
        self._session = Session(settings, "the stream")
        self._origin_s: float | None = None
        self._warned = 0
        self._closed = False
        try:
            self._session.wait_for_network()
        except BaseException:
            self.close()
            raise

    def push(self, frame: ArrayLike, time_s: float) -> Update | None:
        """Take an RGB frame of shape (height, width, 3), and return an update once in each second of `time_s`.

        The frame is copied. Times may start anywhere, and a frame that is no later than the last is skipped.
        """
        pixels = np.array(frame)
        if self._closed:
            raise InputError("The stream is closed. Make a new one.")
        if pixels.ndim != 3 or pixels.shape[2] != 3 or not math.isfinite(time_s):
            raise InputError(
                f"push takes a frame of shape (height, width, 3) and a time, not {pixels.shape}, {time_s}."
            )
        last_s = self._session.time_s
        if self._origin_s is None:
            self._origin_s = time_s
        elif time_s - self._origin_s <= last_s:
            return None
        (converted,) = FrameArray(pixels[None], fps=1, times_s=None)
        self._session.add(converted._replace(time_s=time_s - self._origin_s))
        return self._update() if int(self._session.time_s) > int(last_s) else None

    def close(self) -> None:
        """End the network's thread."""
        self._closed = True
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _update(self) -> Update:
        session = self._session
        now_s = session.time_s
        warnings = session.warnings[self._warned :]
        self._warned += len(warnings)
        since_s = max(0, now_s - _HISTORY_S)
        session.forget_before(since_s)
        parts = session.recording.parts
        if not parts or now_s - parts[-1].end_s > _FACE_LOST_S:
            return Update(now_s, "no face", reason="The chosen face is not in view.", warnings=warnings)
        if parts[-1].end_s - parts[-1].start_s < MIN_SECONDS:
            return Update(now_s, "hold still", warnings=warnings)
        result, _ = session.analyse(since_s)
        latest = result.windows[-1]
        if latest.reason:
            return Update(now_s, "unreliable", None, latest.snr_db, result.reason or describe(latest.reason), warnings)
        return Update(now_s, "reliable", latest.bpm, latest.snr_db, None, warnings)
