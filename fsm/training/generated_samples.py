"""Samples of generated scenes: a new world for every draw."""

from dataclasses import dataclass

import numpy as np
import torch

from fsm.generated.world import random_path, random_world
from fsm.training.samples import RawViews, Sample, SampleMaker


@dataclass(frozen=True)
class GeneratedScenes:
    maker: SampleMaker
    count: int = 1

    def __len__(self) -> int:
        return self.count

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        return self.maker.normalized(self.raw_views(rng), rng, dynamic=True)

    def raw_views(self, rng: np.random.Generator) -> RawViews:
        """Every second target lies on the input path. The others leave it, and see a moment at which the input
        camera was somewhere else."""
        world, path = random_world(rng), random_path(rng)
        inputs, targets = self.maker.sampling.inputs, self.maker.sampling.targets
        input_times = (np.arange(inputs) + rng.uniform(0.2, 0.8, inputs)) / inputs
        times = np.concatenate([input_times, rng.uniform(input_times[0], input_times[-1], targets)])
        off_path = np.concatenate([np.zeros(inputs, bool), (np.arange(targets) + rng.integers(2)) % 2 == 1])
        progress = np.where(off_path, (times + rng.uniform(0.25, 0.75, len(times))) % 1, times)
        detours = off_path[:, None] * rng.uniform(-1, 1, (len(times), 3)) * [0.1, 0.2, 0.4]
        cameras = (
            path.poses(progress, detours),
            path.intrinsics_px(self.maker.size_hw, len(times)),
            torch.from_numpy(times),
        )
        return RawViews(world.film(*cameras, self.maker.size_hw).images, *cameras)
