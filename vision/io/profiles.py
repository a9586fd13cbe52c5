"""Converting an image to sRGB from the colour profile that its file holds, such as the Display P3 of phones."""

import io
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_PROBE_LEVELS = (0, 16, 64, 128, 192, 255)
_SAME_LEVELS = 1  # The many profiles that are named sRGB differ from one another by rounding.


def apply_profile(image: Image.Image) -> Image.Image:
    """Return an RGB or RGBA image in sRGB. One that is in sRGB already, or states nothing, is returned as it is."""
    icc_profile = image.info.get("icc_profile")
    if isinstance(icc_profile, bytes) and icc_profile:
        transform = _transform_to_srgb(icc_profile, image.mode)
        return transform.apply(image) if transform else image
    code_points = image.info.get("nclx_profile")
    if code_points:
        return _apply_code_points(image, code_points["color_primaries"], code_points["transfer_characteristics"])
    return image


@lru_cache(maxsize=16)
def _transform_to_srgb(icc_profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """Return None for a profile that changes nothing, and for one that is damaged or not of RGB, as viewers do."""
    from PIL import ImageCms  # Imported late: most images have no profile.

    try:
        transform = ImageCms.buildTransform(io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), mode, mode)
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(np.array([list(product(_PROBE_LEVELS, repeat=3))], np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe)
    return transform if np.abs(change).max() > _SAME_LEVELS else None


def _apply_code_points(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Convert a HEIF image that names its colour space as a video does."""
    from vision.io.tone_mapping import ColourSpace, to_srgb  # Imported late, as it brings OpenCV.

    space = ColourSpace(primaries, transfer)
    if not space.needs_conversion:
        return image
    planes = [np.asarray(image.getchannel(channel)) for channel in "RGB"]
    converted = Image.fromarray(to_srgb(planes, 255, space, np.uint8))
    if image.mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    return converted
