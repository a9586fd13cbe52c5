"""The CanonicalPhys authors' input: one box from a video's first face serves all its frames."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.template import SIDE
from vision.geometry.quads import Floats
from vision.io.frame_source import FramePixels, to_255_scale

_MARGIN = 1.5


class FixedBox(NamedTuple):
    """A rectangle within the image, in whole pixels. It is not made square."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, outline: Floats, size_hw: tuple[int, ...]) -> Self:
        """Enlarge the bounding box of a face's points 1.5 times."""
        low, high = outline.min(axis=0), outline.max(axis=0)
        size_xy = np.array(size_hw[1::-1])
        start = ((low + high - _MARGIN * (high - low)) / 2).clip(0, size_xy - 1).astype(int)
        end = (start + _MARGIN * (high - low)).clip(start + 1, size_xy).astype(int)
        return cls(*start.tolist(), *(end - start).tolist())

    @property
    def window(self) -> Floats:
        """The left and top, and how many of the image's pixels one of the crop's spans along x and y."""
        return np.array([self.left, self.top, self.width / SIDE, self.height / SIDE])

    def crop(self, pixels: FramePixels) -> NDArray[np.uint8]:
        """Return the box's pixels, averaged to 72 × 72 and rounded to 8 bits."""
        inside = pixels[self.top : self.top + self.height, self.left : self.left + self.width]
        small = cv2.resize(to_255_scale(inside, pixels), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return np.asarray(np.rint(small).clip(0, 255), np.uint8)
