"""What `render` and `view` take: a scene, or a splat file."""

import logging
from collections.abc import Iterable
from pathlib import Path

from PIL import ImageColor

from fsm.gaussians.files import SUFFIXES
from fsm.gaussians.model import GaussianModel
from fsm.scene.camera import Colour
from fsm.scene.moving_file import MOVING_SUFFIX, MovingFile
from fsm.scene.scene import Scene, gaussians_of
from fsm.scene.splat_file import SplatFile
from vision.core.devices import choose_device
from vision.core.errors import InputError

logger = logging.getLogger(__name__)
Renderable = Scene | SplatFile | MovingFile


def open_renderable(path: Path, device: str) -> Renderable:
    """Open a scene's folder, or a splat file."""
    if path.suffix.lower() in SUFFIXES and not path.is_dir():
        return SplatFile(path, choose_device(device))
    if path.suffix.lower() == MOVING_SUFFIX and not path.is_dir():
        return MovingFile(path, choose_device(device))
    return Scene.load(path, device=device)


def gaussians_in(scene: Renderable) -> GaussianModel | None:
    """Return the Gaussians of a scene or a splat file, if it has any."""
    return gaussians_of(scene) if isinstance(scene, Scene) else scene.gaussians


def parse_background(scene: Renderable, name: str | None) -> Colour | None:
    """Convert the value of `--background` to RGB, and warn if it will not show."""
    if name is None:
        return None
    try:
        red, green, blue, *_ = ImageColor.getrgb(name)
    except ValueError as error:
        raise InputError(f"{name!r} is no colour. Give a name such as white, or a code such as '#203040'.") from error
    if isinstance(scene, Scene) and not scene.gaussian_count:
        logger.warning("This scene has no Gaussians, and fills every pixel, so no background shows.")
    return red / 255, green / 255, blue / 255


def warn_if_out_of_range(scene: Renderable, times: Iterable[float | None]) -> None:
    """Warn if any time lies clearly outside the capture's."""
    start, end = scene.time_range
    margin = 0.05 * (end - start)
    if start < end and any(time is not None and not start - margin <= time <= end + margin for time in times):
        logger.warning("Some times lie outside the capture's, which run from %.15g to %.15g.", start, end)
