"""A figure that walks over a floor, filmed by a camera that jumps, with its true masks and depths."""

from dataclasses import replace

import numpy as np
import torch

from fsm.generated.camera_paths import Arc
from fsm.generated.figures import random_figure
from fsm.generated.raycast import BOX, ROOM
from fsm.generated.scenes import GeneratedScene
from fsm.generated.world import Shape, World, random_material
from fsm.motion.subjects import Cutout
from fsm.motion.warps import Pinhole


def walker(velocity=(1.6, 0, 0.5), **changes):
    rng = np.random.default_rng(2)
    room = Shape(ROOM, (0, -2, 0), (5, 3, 5), random_material(rng, vivid=True))
    floor = Shape(BOX, (0, 1, 0), (5, 0.01, 5), random_material(rng, vivid=True))
    figure = random_figure(rng, np.array([0, 0.99, 0]), pace=0.4, vivid=True)
    figure = replace(figure, **{"velocity": np.array(velocity), "jump_height": 0} | changes)
    world = World([room, floor], np.array([-2.0, -4, -2]), figures=[figure], shadow_strength=0.4)
    return GeneratedScene(world, Arc(0.75, (-0.15, 0.15), (0.2, 0.2), (3.8, 3.8), np.array([0, 0.2, 0])), dynamic=True)


def true_cutout(scene, pose, time, size_hw=(96, 128), world=None):
    intrinsics = scene.path.intrinsics_px(size_hw, 1)
    truth = (world or scene.world).render(pose[None], intrinsics, torch.tensor([time]), size_hw)
    camera = Pinhole(pose.float(), intrinsics[0].float(), size_hw)
    return Cutout(camera, truth.images[0] * truth.subjects, truth.subjects[0], truth.inverse_depths[0])
