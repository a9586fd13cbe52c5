"""Stretches of tracked video as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from rppg.evaluation.replay import replay
from rppg.faces.clip import Example, TrackedClip
from rppg.generated.subjects import random_clip
from rppg.model.records import Track
from rppg.signal.classical import classical_bvp
from rppg.signal.filters import standardize
from vision.geometry.quads import Floats


class Sample(NamedTuple):
    """The network's inputs and labels for one clip, or for a batch of them."""

    frames: UInt8[Tensor, "*batch frame 3 height width"]
    track: Track
    pulse: Float[Tensor, "*batch frame"]  # the contact PPG; all 0 without a label
    baseline: Float[Tensor, "*batch step"]  # the BVP signal of `rppg measure --method pos`; all 0 unless validating


def make_sample(clip: TrackedClip, pulse: Floats | None, validating: bool) -> Sample:
    """Convert a clip and its contact PPG, if it has one, to tensors."""
    baseline = classical_bvp("pos", replay([clip])[0].colours) if validating else np.zeros(len(clip))
    label = np.zeros(len(clip)) if pulse is None else pulse
    frames = torch.tensor(clip.frames).movedim(-1, 1)
    return Sample(frames, Track.of(clip), torch.tensor(label).float(), torch.tensor(baseline[:-1]).float())


@dataclass(frozen=True)
class GeneratedSamples:
    """Generates a new subject for every sample."""

    steps: int
    count: int  # Only validation ends. In training, this many samples count as an epoch.
    validating: bool = False
    ceaseless: float = 0
    blood_noise: float = 0
    hardships: float = 0
    fixed_box: bool = False

    def __len__(self) -> int:
        return self.count

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        clip = random_clip(rng, self.steps + 1, self.ceaseless, self.blood_noise, self.hardships)
        return make_sample(clip.tracked(self.fixed_box), clip.pulse, self.validating)


class Chunk(NamedTuple):
    """Where one sample lies in a video."""

    example: Example
    start: int
    slack: int  # It may start up to this much later, and still have a label throughout.


@dataclass(frozen=True)
class RecordedSamples:
    """Reads samples from tracked videos."""

    chunks: Sequence[Chunk]
    steps: int
    validating: bool = False

    def __len__(self) -> int:
        return len(self.chunks)

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        example, start, slack = self.chunks[item]
        start += int(rng.integers(slack + 1))
        pulse = None if example.pulse is None else standardize(example.pulse[start : start + self.steps + 1])
        return make_sample(example.read(start, self.steps + 1), pulse, self.validating)
