"""The settings of a still fit, and how they change in its course. They were chosen on validation views."""

import math
from dataclasses import dataclass

import numpy as np

from fsm.gaussians.fitting.still.table import Rates

_RATES = Rates(mean=1e-3, log_scale=3e-2, quaternion=1.5e-2, opacity_logit=7e-2, colour=1.5e-2, higher_harmonics=2e-3)
_FINAL_MEAN_FACTOR = 0.04
_FINAL_FACTOR = 0.15
_MIN_ROUNDS = 20
_MAX_ROUND_STEPS = 200
_MIN_COARSE_SIDE = 128
_STEPS_PER_PSEUDO_VIEW = 25
_MAX_PSEUDO_VIEWS = 64
# Fractions of the fit
_QUARTER_SIZE_UNTIL = 0.12
_PER_DEGREE = 0.1
_GROWN_AT = 0.6
EARLY_UNTIL = 0.4  # Images are small until then, pseudo-views are used, and the views' corrections are on trial.


@dataclass(frozen=True)
class Schedule:
    """How long a fit is, and which of its parts are used. `progress` runs from 0 to 1."""

    steps: int
    count: int  # Of Gaussians at the end, at most
    degree: int = 1  # Of the harmonics
    ssim_weight: float = 0.2
    pseudo_share: float = 0.3  # Of the early steps
    coarse_to_fine: bool = True
    corrects_views: bool = True
    fades: bool = True

    @property
    def rounds(self) -> list[range]:
        """The steps, in groups between which Gaussians are pruned and split."""
        count = max(min(_MIN_ROUNDS, self.steps), math.ceil(self.steps / _MAX_ROUND_STEPS))
        edges = np.linspace(0, self.steps, count + 1).round().astype(int).tolist()
        return list(map(range, edges[:-1], edges[1:]))

    @property
    def pseudo_count(self) -> int:
        return min(_MAX_PSEUDO_VIEWS, self.steps // _STEPS_PER_PSEUDO_VIEW) if self.pseudo_share else 0

    def long_side(self, progress: float, full_side: int) -> int:
        """Return the size of the images."""
        if not self.coarse_to_fine or progress >= EARLY_UNTIL:
            return full_side
        return max(_MIN_COARSE_SIDE, full_side // (4 if progress < _QUARTER_SIZE_UNTIL else 2))

    def terms(self, progress: float) -> int:
        """Return the number of harmonics in use."""
        return (1 + min(self.degree, int(progress / _PER_DEGREE))) ** 2

    def rates(self, progress: float) -> Rates:
        others = (rate * _FINAL_FACTOR ** (progress**2) for rate in _RATES[1:])
        return Rates(_RATES.mean * self.position_factor(progress), *others)

    def position_factor(self, progress: float) -> float:
        """Return how far the learning rates of the means and the cameras have fallen."""
        return float(_FINAL_MEAN_FACTOR ** (progress**2))

    def target_count(self, progress: float, initial_count: int) -> int:
        return int(initial_count * (self.count / initial_count) ** min(1, progress / _GROWN_AT))
