"""Reading binary masks, however a segmentation tool or an image editor saved them, and painting over them."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from vision.io.images import Pixels, open_image

_LOSSY_FORMATS = ("JPEG", "WEBP", "AVIF")
_LOSSY_NOISE = 32  # Of 255. Ringing beside an edge stays below it.
_MAX_LABELS = 16  # A bright grey image with more levels than this is a soft mask, not a map of labels.


def read_mask(path: Path, *, upright: bool = False) -> NDArray[np.bool_]:
    """Return the foreground of a mask: what is opaque if it has transparent pixels, and otherwise what is not black.

    Soft masks and lossy files are thresholded halfway. The EXIF orientation is applied only if `upright`.
    """
    with open_image(path) as (stored, _):
        image = ImageOps.exif_transpose(stored) if upright else stored
        if image.mode.startswith(("I", "F")):
            values = np.nan_to_num(np.asarray(image))
            return _grey_foreground(values, white=_deep_white(values))
        is_lossy = stored.format in _LOSSY_FORMATS
        if image.mode in ("1", "L") and not (is_lossy or image.has_transparency_data):  # The usual kind, and quick
            return _grey_foreground(np.asarray(image.convert("L")), white=255)
        rgba = np.asarray(image.convert("RGBA"))
    opaque = rgba[..., 3] > 127
    if not opaque.all():
        return opaque
    brightest = rgba[..., :3].max(axis=-1)
    if is_lossy:
        return np.asarray(brightest > max(brightest.max() / 2, _LOSSY_NOISE))
    has_colour = (rgba[..., :3].min(axis=-1) != brightest).any()
    return np.asarray(brightest > 0) if has_colour else _grey_foreground(brightest, white=255)


def paint_over(pixels: Pixels, visible: NDArray[np.bool_]) -> Pixels:
    """Replace the pixels that are not `visible` by a smooth blend of those around them, or by grey if none is."""
    if visible.all():
        return pixels
    if not visible.any():
        return np.full_like(pixels, 128)
    weighted = np.dstack([pixels, np.ones_like(pixels[..., 0])]) * visible[..., None]
    return np.where(visible[..., None], pixels, np.rint(_push_pull(weighted.astype(np.float32))).astype(np.uint8))


def _push_pull(weighted: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fill an image from ever smaller copies of it (Gortler et al., 1996). Its last channel weighs the others."""
    colours, weights = weighted[..., :3], weighted[..., 3:]
    if max(weighted.shape[:2]) == 1:
        return colours / weights
    coarser = _push_pull(np.asarray(cv2.pyrDown(weighted), np.float32))
    below = cv2.resize(coarser, (weighted.shape[1], weighted.shape[0]), interpolation=cv2.INTER_LINEAR)
    return np.asarray(colours + (1 - weights) * below, np.float32)


def _deep_white(values: NDArray[np.number]) -> int:
    """Return the value that stands for white in a 16-bit or floating-point image."""
    if values.dtype.kind != "f":
        return 65535
    return 1 if values.max() <= 1 else 255


def _grey_foreground(values: NDArray[np.number], white: int) -> NDArray[np.bool_]:
    """Tell dim labels, which are few and cover areas, from the dim edges of a soft mask."""
    bright = values > white / 2
    dim = (values > 0) & ~bright
    dim_covers_area = cv2.erode(dim.astype(np.uint8), np.ones((3, 3), np.uint8)).any()
    is_soft = bright.any() and (not dim_covers_area or len(np.unique(values)) > _MAX_LABELS)
    return bright if is_soft else values > 0
