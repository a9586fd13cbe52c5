"""`rppg.measure`, which takes a video to a heart rate."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rppg.model.method_choice import choose_method
from rppg.pipeline.measurement import Measurement
from rppg.pipeline.session import Session
from rppg.pipeline.settings import Settings
from rppg.pipeline.traces import measure_trace
from vision.core.errors import InputError
from vision.io.frame_source import FrameArray, FrameSource
from vision.io.video_source import open_frame_source


def measure(
    video: str | os.PathLike[str] | ArrayLike,
    *,
    method: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    fps: float | None = None,
    times_s: ArrayLike | None = None,
    face: int | None = None,
    region: Sequence[int] | Literal["full"] | None = None,
    face_models: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> Measurement:
    """Measure a heart rate, or say why it cannot be measured reliably.

    Args:
        video: A video file, a folder of numbered images, RGB frames of shape (time, height, width, 3), or a
            trace of the skin's mean RGB of shape (time, 3), which is read by a classical method.
        method: `canonicalphys`, `pos`, `chrom`, `green`, `ica`, `lgi`, `omit`, `pbv` or `factorizephys`. By default
            that of `weights`, or else the best that comes with the package, which a later version may change.
        weights: A run folder of `vision.fit rppg`, its weights file, or a file from FactorizePhys's authors.
        fps: Frames a second. It replaces a file's own timestamps.
        times_s: For an array, in place of `fps`: when each frame was taken.
        face: Which face to follow, counted from the left and from 1. By default the largest.
        region: Measure this fixed patch of skin and look for no face: (left, top, width, height) in pixels of the
            upright frame, or `full`.
        face_models: A folder with the face models, for a machine that is offline.
        device: For the network: `auto`, or a PyTorch device such as `cpu`.

    Raises:
        vision.InputError: The video cannot be read, is under 5 s long, or shows no face.
    """
    if not isinstance(video, str | os.PathLike):
        try:
            frames = np.asarray(video)
        except ValueError as error:
            raise InputError("The frames differ in size. Give an array of shape (time, height, width, 3).") from error
        times = None if times_s is None else np.asarray(times_s, float)
        if frames.ndim == 2 and frames.shape[1] == 3:
            chosen = choose_method(method, weights, default="pos")
            if chosen.weights or face is not None or region is not None:
                raise InputError("A colour trace has no pixels. Give a classical method, and neither face nor region.")
            return measure_trace(frames.astype(float), fps, times, chosen.name)
        source: FrameSource = FrameArray(frames, fps, times)
    elif times_s is None:
        source = open_frame_source(Path(video).expanduser(), fps)
    else:
        raise InputError("times_s is for an array of frames. A file has its own times, which fps replaces.")
    with Session(Settings.from_arguments(method, weights, face, region, face_models, device), source.name) as session:
        measurement, _ = session.measure(source)
    return measurement
