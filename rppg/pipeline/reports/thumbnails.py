"""What the report and the overlay need of a video's crops."""

from rppg.faces.canonical.crops import Crop
from rppg.faces.canonical.template import FPS
from vision.geometry.quads import Floats

_MAX_CROPS = 16


class Thumbnails:
    """Keeps every frame's anchors, and a few crops that are evenly spaced however long the video turns out to be."""

    def __init__(self) -> None:
        self.crops: list[Crop] = []
        self.anchors: dict[int, Floats] = {}  # by the time in frames
        self._count = 0
        self._stride = 1

    def add(self, crop: Crop) -> None:
        if self._count % self._stride == 0:
            self.crops.append(crop)
        if len(self.crops) == _MAX_CROPS:
            self.crops = self.crops[::2]
            self._stride *= 2
        self._count += 1
        if crop.seen:
            self.anchors[round(crop.time_s * FPS)] = crop.anchors.copy()
