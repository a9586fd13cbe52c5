"""Samples of generated scenes: a new world for each."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fsm.generated.camera_noise import add_camera_noise, perturb_rotations
from fsm.generated.filming import film
from fsm.generated.long_videos import drift, wander
from fsm.generated.scenes import GeneratedScene, random_scene
from fsm.generated.world import log_uniform
from fsm.motion.filters import dilated
from fsm.scene.depth_range import add_margin, find_sweep_ranges
from fsm.training.samples import RawSample, RawViews, Sample, SampleMaker, cropped_intrinsics
from vision.geometry.trajectories import interpolate_poses
from vision.io.pixels import to_pixels

_DYNAMIC_PROBABILITY = 0.3
_ARRAY_PROBABILITY = 0.35  # Of a moving scene being filmed by a rig, or by a camera that jumps
_BACKGROUND_PROBABILITY = 0.4  # Of the guided decoder being asked for a moving scene without its subjects
_POSE_ERROR_PROBABILITY = 0.55
_OFF_PATH_PROBABILITY = 0.2
_RETURN_PROBABILITY = 0.4
_SCATTERED_PROBABILITY = 0.4  # Of a scene that drops views being photographs, between which the ray table knows little


@dataclass(frozen=True)
class GeneratedScenes:
    """Samples with true depth, and with the image noise and pose errors of a real capture."""

    maker: SampleMaker
    count: int = 1

    def __len__(self) -> int:
        return self.count

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        scene = random_scene(rng, dynamic=rng.random() < _DYNAMIC_PROBABILITY)
        return self.maker.normalize(self.raw_sample(scene, rng), rng)

    def raw_sample(self, scene: GeneratedScene, rng: np.random.Generator) -> RawSample:
        """Render input and target views of `scene`."""
        maker = self.maker
        count = maker.sampling.inputs
        drops_views = maker.sampling.keep_views is not None
        choose_cameras = _array_cameras if scene.dynamic and rng.random() < _ARRAY_PROBABILITY else _random_cameras
        if drops_views:
            choose_cameras = _scattered_cameras if rng.random() < _SCATTERED_PROBABILITY else _wandering_cameras
        poses, times = choose_cameras(scene, count, maker.sampling.targets, rng)
        may_hide_subjects = scene.dynamic and maker.training and maker.uses_source_views and not drops_views
        background_only = may_hide_subjects and rng.random() < _BACKGROUND_PROBABILITY
        target_world = scene.world.without_motion() if background_only else scene.world
        intrinsics_px = scene.path.intrinsics_px(maker.size_hw, len(times))
        intrinsics_px[count:] = cropped_intrinsics(intrinsics_px[count:], maker.crop_corners(rng, len(times) - count))
        true_inputs = scene.world.render(poses[:count], intrinsics_px[:count], times[:count], maker.size_hw)
        true_targets = target_world.render(poses[count:], intrinsics_px[count:], times[count:], maker.target_hw)

        pose_error_px = log_uniform(rng, 0.02, 1.0) * (rng.random() < _POSE_ERROR_PROBABILITY)
        poses = perturb_rotations(rng, poses, pose_error_px / float(intrinsics_px[0, 0]))
        input_images, target_images = add_camera_noise(rng, true_inputs.images, true_targets.images)
        if choose_cameras is _wandering_cameras:
            poses, gains = drift(rng, poses, times, focal_px=float(intrinsics_px[0, 0]))
            input_images = (input_images * gains[:count]).clamp(0, 1)
            target_images = (target_images * gains[count:]).clamp(0, 1)
        inputs = RawViews(input_images, poses[:count], intrinsics_px[:count], times[:count])
        targets = RawViews(target_images, poses[count:], intrinsics_px[count:], times[count:])
        if not maker.uses_source_views:
            return RawSample(inputs, targets, scene.dynamic)
        if not maker.training:
            ranges = find_sweep_ranges(lambda view: to_pixels(input_images[view]), *inputs[1:3], maker.size_hw)
            return RawSample(inputs, targets, scene.dynamic, ranges)
        source_count = int(rng.integers(2, 5)) if rng.random() < maker.sampling.few_sources_share else count
        sweepable = torch.arange(count) >= count - source_count
        ranges = noisy_sweep_ranges(true_inputs.inverse_depths, inputs.intrinsics_px, rng)
        sample = RawSample(inputs, targets, scene.dynamic, ranges, sweepable, true_targets.inverse_depths)
        if not background_only:
            return sample
        return sample._replace(dynamic=False, hidden=torch.stack([dilated(mask, 1) for mask in true_inputs.changed]))


def _array_cameras(scene: GeneratedScene, inputs: int, targets: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return the poses and times of inputs from a rig or a jumping camera, then of targets among its places."""
    poses, times = film(rng, scene.path, "rig" if rng.random() < 0.5 else "jumping", inputs)
    ends = rng.integers(inputs, size=(targets, 2))
    target_poses = [interpolate_poses(poses[pair], poses.new_tensor([rng.uniform(0.2, 0.8)])) for pair in ends]
    spread = float(poses[:, :3, 3].std(dim=0, correction=0).norm())
    poses = torch.cat([poses, *target_poses])
    poses[inputs:, :3, 3] += torch.from_numpy(rng.normal(0, 0.2 * spread, (targets, 3)))
    return poses, torch.cat([times, times[rng.integers(inputs, size=targets)]])


def _wandering_cameras(
    scene: GeneratedScene, inputs: int, targets: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the poses and times of inputs along a wandering path, then of targets. A few of those leave the path."""
    times = np.concatenate([np.linspace(0, 1, inputs), rng.random(targets)])
    reach = log_uniform(rng, 0.15, 1.2)
    passes = rng.uniform(1.3, 2.2) if rng.random() < _RETURN_PROBABILITY else 1
    poses = wander(rng, scene.path, times, reach, passes)
    off_path = torch.from_numpy(rng.normal(0, 0.15, (targets, 3)) * (rng.random((targets, 1)) < _OFF_PATH_PROBABILITY))
    poses[inputs:, :3, 3] += off_path
    return poses, torch.from_numpy(times)


def _scattered_cameras(
    scene: GeneratedScene, inputs: int, targets: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the poses and times of inputs in a cloud around the path, then of targets, which stray further."""
    times = np.concatenate([np.linspace(0, 1, inputs), rng.random(targets)])
    spreads = log_uniform(rng, 0.05, 0.4) * np.concatenate([np.ones(inputs), rng.uniform(0.5, 2.5, targets)])
    poses = scene.path.poses(times, spreads[:, None] * rng.uniform(-1, 1, (len(times), 3)))
    return perturb_rotations(rng, poses, scene.path.field_of_view * rng.uniform(0, 0.1)), torch.from_numpy(times)


def _random_cameras(
    scene: GeneratedScene, inputs: int, targets: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the poses and times of the inputs, then of the targets.

    A third of the targets leave the path, and in a moving scene most of those see a moment at which the input camera
    was somewhere else. The rest lie between two inputs.
    """
    jittered_indices = np.arange(inputs) + rng.random() * rng.uniform(-0.45, 0.45, inputs)
    input_times = (jittered_indices + 0.5) / inputs
    target_indices = rng.integers(max(1, inputs - 1), size=targets) + rng.beta(2, 2, targets)
    times = np.concatenate([input_times, np.interp(target_indices, np.arange(inputs), input_times)])
    off_path = np.concatenate([np.zeros(inputs, bool), (np.arange(targets) + rng.integers(3)) % 3 == 0])
    elsewhere = off_path & scene.dynamic & (rng.random(len(times)) < 0.7)
    progress = np.where(elsewhere, (times + rng.uniform(0.25, 0.75, len(times))) % 1, times)

    baseline = scene.path.length() / inputs
    shake = baseline * log_uniform(rng, 0.02, 0.7)
    max_offsets = np.where(off_path, shake + min(baseline, 0.15) * rng.uniform(0.3, 2, len(times)), shake)
    offsets = max_offsets[:, None] * rng.uniform(-1, 1, (len(times), 3))
    jitter_rad = scene.path.field_of_view * log_uniform(rng, 0.001, 0.06)
    return perturb_rotations(rng, scene.path.poses(progress, offsets), jitter_rad), torch.from_numpy(times)


def noisy_sweep_ranges(inverse_depths: Tensor, intrinsics_px: Tensor, rng: np.random.Generator) -> Tensor:
    """Imitate `find_sweep_ranges` from each view's true inverse depths, at a small part of its cost."""
    sparse = inverse_depths[:, ::4, ::4].flatten(1).double()
    quantiles = torch.tensor([rng.uniform(0, 0.12), 1 - log_uniform(rng, 0.01, 0.3)], dtype=torch.float64)
    ranges = sparse.masked_fill(sparse == 0, torch.nan).nanquantile(quantiles, dim=1).T.nan_to_num(0.2)
    widening = torch.tensor([1 / log_uniform(rng, 0.9, 1.3), log_uniform(rng, 0.9, 1.3)])
    tan_half_fov = min(inverse_depths.shape[1:]) / 2 / intrinsics_px[:, 0]
    return add_margin(ranges * widening ** (2 * tan_half_fov[:, None]), tan_half_fov)
