"""From a decoded video frame to RGB pixels as a player shows them: in sRGB, upright, and with square pixels."""

import struct
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from vision.core.errors import InputError
from vision.core.limits import VIDEO_PIXELS
from vision.io.frame_source import FramePixels
from vision.io.tone_mapping import BT2020, UNSPECIFIED, ColourSpace, to_srgb

_COLOUR_TAGS = ("color_primaries", "color_trc", "colorspace")
_HD_LONG_SIDE = 1280
_SD_SHORT_SIDE = 576
_MAX_STRETCH = 4  # No format has pixels of a more extreme shape, so such a tag is damaged.
_MIN_STRETCH = 1.005  # Scaling to an even size leaves ratios such as 1280:1281, which are not worth resampling for.
_AREA_AVERAGING = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Orientation(NamedTuple):
    """One of the eight ways to turn and mirror a frame, as steps in the order in which they are taken."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """Return the orientation that is nearest to the frame's display matrix."""
        # `frame.side_data` would tie the frame into a reference cycle, and decoded frames would pile up in memory.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return cls()
        x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("=5i", matrix)
        if abs(y_from_x) > abs(x_from_x):
            return cls(True, x_from_y < 0, y_from_x < 0)
        return cls(False, x_from_x < 0, y_from_y < 0)

    def apply(self, pixels: FramePixels) -> FramePixels:
        """Return the upright image, contiguous in memory."""
        image = cv2.transpose(pixels) if self.transpose else pixels
        if self.flip_x or self.flip_y:
            both_axes = -1
            image = cv2.flip(image, both_axes if self.flip_x and self.flip_y else int(self.flip_x))
        return cast("FramePixels", np.ascontiguousarray(image))


def _pixel_aspect(stream: av.VideoStream) -> float:
    """Return a pixel's width over its height, as the container states it, or else the codec."""
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if aspect > 0 and _MIN_STRETCH < max(aspect, 1 / aspect) <= _MAX_STRETCH else 1


class FrameConverter:
    """Converts the frames of a stream of the video at `path`. It must be made before any of them is decoded.

    With `square_pixels`, their width is scaled by the stream's pixel shape. They are then shrunk until no side exceeds
    `long_side`. With `keep_depth`, video of over 8 bits gives 16.
    """

    def __init__(
        self,
        path: Path,
        stream: av.VideoStream,
        *,
        square_pixels: bool = True,
        long_side: int | None = None,
        keep_depth: bool = False,
    ) -> None:
        self._path = path
        self._aspect = _pixel_aspect(stream) if square_pixels else 1
        self._stream_tags = {tag: getattr(stream.codec_context, tag, UNSPECIFIED) for tag in _COLOUR_TAGS}
        self._long_side = long_side
        self._keep_depth = keep_depth
        self._reformatter = VideoReformatter()  # It is reused, as setting one up costs more than converting a frame.

    def size_hw(self, frame: av.VideoFrame) -> tuple[int, int]:
        """Return the size of the converted frame before it is turned upright."""
        width = frame.width * self._aspect
        scale = min(1, self._long_side / max(frame.height, width)) if self._long_side else 1
        return max(1, round(frame.height * scale)), max(1, round(width * scale))

    def convert(self, frame: av.VideoFrame, *, upright: bool = True) -> FramePixels:
        """Return the frame's sRGB pixels, turned and mirrored by its display matrix if `upright`."""
        for tag, value in self._stream_tags.items():  # The HEVC decoder drops tags that only the container holds.
            if getattr(frame, tag) == UNSPECIFIED:
                setattr(frame, tag, value)
        space = ColourSpace(frame.color_primaries, frame.color_trc)
        is_deep = self._keep_depth and frame.format.components[0].bits > 8
        pixels: NDArray[np.generic]
        if space.needs_conversion:
            green, blue, red = map(_plane_values, self._reformat(frame, space, "gbrp16le").planes)
            pixels = to_srgb((red, green, blue), _full_scale(frame), space, np.uint16 if is_deep else np.uint8)
        else:
            pixels = self._reformat(frame, space, "rgb48le" if is_deep else "rgb24").to_ndarray()
        return (Orientation.of(frame) if upright else Orientation()).apply(cast("FramePixels", pixels))

    def _reformat(self, frame: av.VideoFrame, space: ColourSpace, pixel_format: str) -> av.VideoFrame:
        """Scale the frame and undo its YUV matrix and range, which leaves its primaries and transfer function."""
        height, width = self.size_hw(frame)
        VIDEO_PIXELS.check(height * width, self._path)
        interpolation = None
        if (height, width) != (frame.height, frame.width):
            interpolation = _AREA_AVERAGING if width <= frame.width else Interpolation.BICUBIC
        matrix = _assumed_matrix(frame, space)
        try:
            return self._reformatter.reformat(
                frame, width, height, pixel_format, src_colorspace=matrix, interpolation=interpolation, threads=1
            )
        except av.FFmpegError as error:
            raise InputError(
                f"{self._path} stores its colours in a form that cannot be converted ({frame.format.name} with "
                f"colour matrix {frame.colorspace}). Export it as H.264 in BT.709."
            ) from error


def _assumed_matrix(frame: av.VideoFrame, space: ColourSpace) -> Colorspace | None:
    """Return the YUV matrix that players assume for an untagged frame, or None if there is nothing to assume."""
    if frame.colorspace != UNSPECIFIED or frame.format.is_rgb or frame.format.has_palette:
        return None
    if space.primaries == BT2020 or (space.is_hdr and space.primaries == UNSPECIFIED):
        return Colorspace.BT2020
    short_side, long_side = sorted((frame.height, frame.width))
    return Colorspace.ITU709 if long_side >= _HD_LONG_SIDE or short_side > _SD_SHORT_SIDE else Colorspace.ITU601


def _full_scale(frame: av.VideoFrame) -> int:
    """Return the 16-bit level of a full signal. FFmpeg widens YUV by shifting it, which stops short of 65535."""
    if frame.format.is_rgb:
        return 65535
    bits = min(frame.format.components[0].bits, 16) if frame.color_range == ColorRange.JPEG else 8
    return ((1 << bits) - 1) << (16 - bits)


def _plane_values(plane: VideoPlane) -> NDArray[np.uint16]:
    """View a 16-bit plane without the padding of its rows."""
    return np.frombuffer(cast("bytes", plane), "<u2").reshape(plane.height, -1)[:, : plane.width]
