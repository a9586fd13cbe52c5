"""Quality against sequence length, for LaCT, the paper's elastic variants and our accumulated rule:

    python -m benchmarks.fsm_forgetting --out forgetting.svg

For each seed and rule, the shipped LaCET blocks are trained further on the same generated videos. Each network then
takes in held-out videos of 8 to 2,048 views, and draws views that it was not given from its memory alone. Scores are
saved beside the plot after each seed, and a second run goes on from them.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.forgetting_plot import FLAT, SHIPPED, Curves, draw_curves, print_table
from fsm.evaluation.metrics import psnr
from fsm.generated.long_videos import wander
from fsm.generated.scenes import random_scene
from fsm.model.config import ElasticConfig, NetworkConfig
from fsm.model.decoders.guided.loss import memory_loss
from fsm.model.decoders.source_views import in_memory_source_views
from fsm.model.network import Network
from fsm.model.views import Cameras, Views
from fsm.model.weights import load_weights
from fsm.scene.coordinates import Coordinates
from fsm.scene.depth_range import find_sweep_ranges
from vision.core.console import progress
from vision.io.pixels import to_pixels
from vision.training.muon import MuonAdamW
from vision.training.optimization import OptimizerConfig

RULES = {
    "LaCT": ElasticConfig(enabled=False),
    "MAS, global anchor": ElasticConfig(importance="mas", anchor="global"),
    "MAS, streaming anchor": ElasticConfig(importance="mas", anchor="streaming"),
    "MAS, streaming-EMA": ElasticConfig(importance="mas"),
    "EWC, streaming-EMA": ElasticConfig(importance="ewc"),
    "SI, streaming-EMA": ElasticConfig(importance="si"),
    "Accumulated (ours)": ElasticConfig(importance="accumulated"),
}
SIZE_HW = (48, 48)
_TRAINING_LENGTHS = (8, 16, 32)
_TARGETS = 16
_OPTIMIZER = OptimizerConfig(lr=0.002, warmup_steps=20, weight_decay=0.02)
_TRAINING, _HELD_OUT = 1, 2  # Separate streams of scenes


class Video(NamedTuple):
    """Input views along a path, and targets that are spread evenly along the same path."""

    inputs: Views
    targets: Views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the plot, as .svg, .png or .pdf")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=150, help="training steps of each network")
    parser.add_argument("--scenes", type=int, default=3, help="held-out videos for each seed")
    parser.add_argument("--doublings", type=int, default=8, help="the longest video has 8 × 2^N views")
    options = parser.parse_args()
    lengths = [8 * 2**doubling for doubling in range(options.doublings + 1)]
    saved = options.out.with_suffix(".json")
    results: dict[str, Curves] = json.loads(saved.read_text()) if saved.exists() else {}
    names = [f"seed {seed}, {options.steps} steps, {options.scenes} scenes, {lengths}" for seed in range(options.seeds)]
    for seed, name in enumerate(names):
        if name not in results:
            results[name] = measure(train(seed, options.steps), seed, options.scenes, lengths)
            saved.write_text(json.dumps(results))
    print_table([results[name] for name in names], lengths)
    draw_curves([results[name] for name in names], lengths, options.out)


def train(seed: int, steps: int) -> dict[str, Network]:
    """Train the memory alone under each rule. The networks start alike, and see the same videos in the same order."""
    shipped = load_weights(None)
    networks = {name: Network(NetworkConfig(causal=True, elastic=rule)) for name, rule in RULES.items()}
    for network in networks.values():
        network.start_from(shipped, "The shipped network")
    optimizers = [MuonAdamW(network, _OPTIMIZER.lr) for network in networks.values()]
    for step in progress(range(steps), "Training"):
        video = film(np.random.default_rng([_TRAINING, seed, step]), _TRAINING_LENGTHS[step % len(_TRAINING_LENGTHS)])
        for network, optimizer in zip(networks.values(), optimizers, strict=True):
            images = network(video.inputs.at(None), video.targets.cameras.at(None)).images[0]
            optimizer.zero_grad()
            memory_loss(images, video.targets.images).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
            for group in optimizer.param_groups:
                group.update(lr=_OPTIMIZER.rate_at(step, steps), weight_decay=_OPTIMIZER.weight_decay * group["decays"])
            optimizer.step()
    return networks


@torch.no_grad()
def measure(networks: dict[str, Network], seed: int, scenes: int, lengths: list[int]) -> Curves:
    """Return each memory's PSNR at each length, on the first quarter of the path and on all of it."""
    shipped = load_weights(None)
    scores: dict[str, list[list[float]]] = {}
    for scene in range(scenes):
        video = film(np.random.default_rng([_HELD_OUT, seed, scene]), lengths[-1])
        cameras = video.targets.cameras.at(None)
        for length in progress(lengths, f"Scene {scene + 1} of {scenes}"):
            inputs = video.inputs.at(torch.linspace(0, lengths[-1] - 1, length).round().long())
            pictures = {name: network(inputs.at(None), cameras).images[0] for name, network in networks.items()}
            pictures[SHIPPED] = from_ray_table(shipped, inputs, cameras)
            pictures[FLAT] = inputs.images.mean(dim=(0, 2, 3), keepdim=True).expand_as(video.targets.images)
            for name, images in pictures.items():
                decibels = psnr(images.clamp(0, 1), video.targets.images)
                scores.setdefault(name, []).append([float(decibels[: _TARGETS // 4].mean()), float(decibels.mean())])
    return {name: np.reshape(rows, (scenes, len(lengths), 2)).mean(axis=0).tolist() for name, rows in scores.items()}


def from_ray_table(network: Network, inputs: Views, targets: Cameras) -> Tensor:
    """Draw the targets as a scene of `--keep-views 0` does."""
    poses, intrinsics_px, _ = (field.double() for field in inputs.cameras)
    ranges = find_sweep_ranges(lambda view: to_pixels(inputs.images[view]), poses, intrinsics_px, SIZE_HW)
    table = network.decoder.write_table(in_memory_source_views(inputs, ranges.float(), dynamic=False))
    assert table is not None
    return network.render(network.encode(inputs.at(None))._replace(tables=[table]), targets, SIZE_HW).images[0]


def film(rng: np.random.Generator, views: int) -> Video:
    """Film a still scene with a camera that ends up facing away from what it saw first."""
    while True:
        world, path, _ = random_scene(rng, dynamic=False)
        first, last = path.poses(np.array([0.0, 1.0]))[:, :3, 2]
        if float(first @ last) < np.cos(path.field_of_view):
            break
    target_times = (np.arange(_TARGETS) + rng.random(_TARGETS)) / _TARGETS
    times = torch.from_numpy(np.concatenate([np.linspace(0, 1, views), target_times]))
    poses = wander(rng, path, times.numpy(), reach=0.2)
    intrinsics_px = path.intrinsics_px(SIZE_HW, len(times))
    cameras = Coordinates.fit(poses[:views], times[:views]).normalize(poses, intrinsics_px, times)
    filmed = Views(world.render(poses, intrinsics_px, times, SIZE_HW).images, cameras)
    return Video(filmed.at(slice(views)), filmed.at(slice(views, None)))


if __name__ == "__main__":
    main()
