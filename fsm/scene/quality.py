"""The three levels of quality, each of which stands for a size and the length of a fit, and how long they take."""

import math
from typing import NamedTuple

from fsm.gaussians.fitting.still.schedule import Schedule
from vision.core.settings import require_one_of

_MAX_PER_PIXEL = 3


class Quality(NamedTuple):
    """The settings of a reconstruction that cost time."""

    size: int  # The long side of the stored views
    steps: int
    degree: int  # Of the harmonics of a still scene
    density: int  # Gaussians for each pixel of the side of a square that is as large as a view

    def schedule(self, size_hw: tuple[int, int]) -> Schedule:
        """Return the schedule of a still fit to views of this size."""
        pixels = math.prod(size_hw)
        return Schedule(self.steps, min(_MAX_PER_PIXEL * pixels, round(self.density * math.sqrt(pixels))), self.degree)


QUALITIES = {
    "draft": Quality(size=256, steps=2000, degree=1, density=300),
    "good": Quality(size=1280, steps=4000, degree=3, density=350),
    "best": Quality(size=1920, steps=15000, degree=3, density=700),
}


class FromQuality(int):
    """A default argument that shows draft's value, and gives way to that of another quality."""


def choose_quality(name: str, size: int, steps: int) -> Quality:
    """Return the named quality, with the size and steps that the user gave in place of its own."""
    require_one_of("quality", name, tuple(QUALITIES))
    quality = QUALITIES[name]
    return quality._replace(
        size=quality.size if isinstance(size, FromQuality) else size,
        steps=quality.steps if isinstance(steps, FromQuality) else steps,
    )


def encoding_seconds(views: int, size_hw: tuple[int, int], *, moves: bool) -> float:
    """Estimate the time of a reconstruction without Gaussians on two CPU cores, from runs on one machine."""
    megapixels = math.prod(size_hw) / 1e6
    return views * (0.4 + 1.5 * megapixels if moves else 0.05 + 0.15 * megapixels)


def fit_seconds(quality: Quality, size_hw: tuple[int, int], *, moves: bool) -> float:
    """Estimate the time of a Gaussian fit in the same way."""
    megapixels = math.prod(size_hw) / 1e6
    if moves:
        return quality.steps * (0.07 + 0.25 * megapixels)
    return 25 + quality.steps * (1.5e-7 * quality.schedule(size_hw).count + 0.04 * megapixels)


def describe_duration(seconds: float) -> str:
    """Say a duration as roughly as it is known."""
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute or less"
    if minutes < 100:
        return f"about {minutes if minutes < 15 else 5 * round(minutes / 5)} minutes"
    return f"about {round(minutes / 60)} hours"
