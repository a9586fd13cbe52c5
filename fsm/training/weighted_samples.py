"""Samples from several data sets, each in proportion to its weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsm.training.samples import Sample
from vision.training.sampling import Samples


@dataclass(frozen=True)
class WeightedSets:
    """Each sample comes from a set chosen by weight, and from any of that set's items with equal probability.

    A set replaces an unreadable item by another of its own, so such items do not shift the shares.
    """

    sets: Sequence[Samples[Sample]]
    weights: Sequence[float]

    def __len__(self) -> int:
        return sum(map(len, self.sets))

    @property
    def shares(self) -> list[float]:
        """Each set's fraction of the samples."""
        relative = [weight / max(self.weights) for weight in self.weights]  # The sum of huge weights could overflow.
        return [weight / sum(relative) for weight in relative]

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        samples = self.sets[rng.choice(len(self.sets), p=self.shares)]
        return samples.draw(int(rng.integers(len(samples))), rng)
