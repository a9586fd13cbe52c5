"""Moving scenes in two layers, with the shipped weights."""

import numpy as np
import pytest
import torch
from PIL import Image

import fsm
from fsm.__main__ import main
from fsm.generated.filming import film
from fsm.scene.representations.memory import MemoryRepresentation
from tests import captures
from tests.fsm.motion.conftest import walker
from tests.fsm.scene.test_guided_scene import psnr
from vision.io.pixels import to_pixels

SIZE_HW = 96, 128


class Filmed:
    """A walking figure as a capture whose times run from 0 to 1, and the truth for any other view."""

    def __init__(self, folder, filming, views):
        self.generated = walker()
        self.poses, self.times = film(np.random.default_rng(4), self.generated.path, filming, views)
        self.inputs = [self.view(*shot) for shot in zip(self.poses, self.times.tolist(), strict=True)]
        images = [to_pixels(truth.images[0]) for _, truth in self.inputs]
        self.truth = captures.Truth(images, self.poses.numpy(), self.inputs[0][0].intrinsics_px)
        self.capture = captures.manifest(self.truth, folder, times=self.times.tolist())

    def view(self, pose, time):
        intrinsics = self.generated.path.intrinsics_px(SIZE_HW, 1)
        truth = self.generated.world.render(pose[None], intrinsics, torch.tensor([time]), SIZE_HW)
        return fsm.Camera(pose.numpy(), tuple(intrinsics[0].tolist()), SIZE_HW, time), truth


def overlap(mask, truth):
    first, second = mask > 0.5, truth.subjects[0].numpy() > 0.5
    return (first & second).sum() / (first | second).sum()


def gain_over_one_layer(scene, camera, truth):
    one_layer = fsm.Scene(MemoryRepresentation(scene._representation.state))
    ours, other = (psnr(each.render(camera).image, to_pixels(truth.images[0])) for each in (scene, one_layer))
    return ours - other


@pytest.fixture(scope="module")
def jumping(tmp_path_factory):
    filmed = Filmed(tmp_path_factory.mktemp("jumping"), "jumping", 8)
    return filmed, fsm.reconstruct(filmed.capture)


def test_each_input_gets_a_mask_and_a_depth(jumping, run, tmp_path):
    filmed, scene = jumping
    scene.save(tmp_path / "scene")
    assert run(main, "render", tmp_path / "scene", "--motion", "--out", tmp_path / "motion").status == 0
    assert len(list(tmp_path.glob("motion/*.png"))) == 8
    mask, depth = np.load(tmp_path / "motion/00003.npy")
    truth = filmed.inputs[3][1]
    assert overlap(mask, truth) > 0.75
    assert np.median(np.abs(depth * truth.inverse_depths[0].numpy() - 1)[truth.subjects[0] == 1]) < 0.06


@pytest.mark.parametrize("time", [4 / 7, 3.5 / 7], ids=["an input's time", "between two"])
def test_a_subject_is_solid_from_another_place(jumping, time):
    filmed, scene = jumping
    camera, truth = filmed.view(filmed.poses[0], time)
    assert overlap(scene.render(camera).motion_mask, truth) > 0.6
    assert gain_over_one_layer(scene, camera, truth) > 2


def test_the_ground_behind_a_subject_is_filled_from_other_times(jumping):
    filmed, scene = jumping
    camera, truth = filmed.view(filmed.poses[0], 1.0)
    was_hidden = filmed.inputs[0][1].subjects[0] == 1
    expected = to_pixels(truth.images[0])[was_hidden]
    assert (
        psnr(scene.render(camera).image[was_hidden], expected) > psnr(filmed.truth.images[0][was_hidden], expected) + 10
    )


def test_a_saved_scene_renders_the_same_and_leaves_no_old_archive(jumping, tmp_path):
    filmed, scene = jumping
    camera, _ = filmed.view(filmed.poses[0], 0.3)
    scene.save(tmp_path)
    assert np.array_equal(fsm.Scene.load(tmp_path).render(camera).image, scene.render(camera).image)
    fsm.reconstruct(filmed.capture, size=16, dynamic=False).save(tmp_path)
    assert len(list(tmp_path.glob("*.zip"))) == 1


def test_the_users_masks_are_taken(jumping, run, tmp_path):
    filmed, _ = jumping
    mask = np.zeros(SIZE_HW, np.uint8)
    mask[8:40, 8:24] = 255
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask).save(tmp_path / "masks/view_000.png")
    flags = "--motion-masks", tmp_path / "masks", "--max-views", 3, "--out", tmp_path / "scene"
    assert run(main, "reconstruct", filmed.capture, *flags).status == 0
    scene = fsm.Scene.load(tmp_path / "scene")
    assert np.array_equal(scene.render(scene.cameras[0]).motion_mask > 0.5, mask > 0)
    status, _, err = run(main, "reconstruct", filmed.capture, *flags, "--static")
    assert (status, "of no use in a static scene" in err) == (2, True)


def test_a_still_scene_has_no_motion_to_show(jumping, run, tmp_path):
    fsm.reconstruct(jumping[0].capture, size=16, dynamic=False).save(tmp_path / "scene")
    status, _, err = run(main, "render", tmp_path / "scene", "--motion", "--out", tmp_path / "motion")
    assert (status, "has no layer of what moves" in err) == (2, True)


def test_times_alone_give_no_layers_until_something_moves(tmp_path):
    filmed = Filmed(tmp_path / "walking", "fixed", 6)
    first = filmed.truth.images[0]
    waiting = captures.Truth([first] * 3, filmed.truth.poses[:3], filmed.truth.intrinsics)
    capture = captures.manifest(waiting, tmp_path / "waiting", times=[-0.6, -0.4, -0.2])
    scene = fsm.reconstruct(capture)
    assert scene.dynamic
    assert scene.render(scene.cameras[0]).motion_mask is None
    assert fsm.reconstruct(capture, dynamic=True).render(scene.cameras[0]).motion_mask is not None
    scene.extend(filmed.capture)
    camera, truth = filmed.inputs[-1]
    assert overlap(scene.render(camera).motion_mask, truth) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("time", [0.5, 0.375], ids=["an input's time", "between two"])
def test_a_rig_sweeps_each_moment_alone(time, tmp_path):
    filmed = Filmed(tmp_path, "rig", 20)
    camera, truth = filmed.view(filmed.generated.path.poses(np.array([0.5]))[0], time)
    assert gain_over_one_layer(fsm.reconstruct(filmed.capture), camera, truth) > 1.5
