"""Pixels to ignore are neither rendered, fitted, learnt nor scored."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close
from torch.utils.data import default_collate

import fsm
from fsm.__main__ import main
from fsm.evaluation.metrics import Lpips, psnr, ssim
from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.moving.lone_subject import fit_lone_subject
from fsm.gaussians.fitting.moving.rig import fit_rig
from fsm.gaussians.fitting.moving.rig_layout import find_rig
from fsm.gaussians.fitting.views import TrainingView
from fsm.model.config import NetworkConfig
from fsm.model.decoders.guided.table_writing import write_views
from fsm.model.ray_table.table import recall
from fsm.training import FsmModule, ViewSampling, scene_data
from tests import captures, dynamic_captures, other_device
from tests.fsm.conftest import TINY
from tests.fsm.gaussians import toy_world
from tests.fsm.gaussians.fitting.moving.test_lone_subject import BLUE, FLIGHT, jumping_views
from tests.fsm.gaussians.fitting.moving.test_rig import CENTRES, CPU
from tests.fsm.model.ray_table.test_table import SIZE_HW, film, sources
from tests.processes import succeed
from vision.io.pixels import from_pixels

MAGENTA = (255, 0, 255)
BOX = np.s_[12:36, 22:42]


@pytest.fixture(scope="module")
def filmed():
    return captures.generate(12, (48, 64))


def masked_capture(truth, root, boxes, times=None):
    """Write a capture with a magenta passer-by, and a mask over it, in the box that `boxes` has for a view."""
    images = [image.copy() for image in truth.images]
    for view, box in boxes.items():
        images[view][box] = MAGENTA
    path = captures.manifest(replace(truth, images=images), root, times)

    def add_masks(content):
        for view, box in boxes.items():
            mask = np.ones(images[view].shape[:2], bool)
            mask[box] = False
            Image.fromarray(mask).save(root / f"mask_{view}.png")
            content["frames"][view]["mask_path"] = f"mask_{view}.png"

    captures.edit_json(path, add_masks)
    return path


def error_in_box(image, truth):
    return np.abs(image[BOX] - truth[BOX].astype(float)).mean()


def paint_error(truth, view):
    """The error of the best flat colour, which is about that of painting over the box."""
    image = truth.images[view]
    colour = np.median(image[BOX], axis=(0, 1))
    return error_in_box(np.broadcast_to(colour, image.shape), image)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_views": 9},
        {"dynamic": True},
        {"gaussians": True, "steps": 150},
        {"gaussians": True, "steps": 150, "dynamic": True},
    ],
    ids=str,
)
def test_other_views_show_what_a_mask_hides_also_after_saving(options, filmed, tmp_path):
    scene = fsm.reconstruct(masked_capture(filmed, tmp_path / "capture", {3: BOX, 6: BOX}), **options)
    scene.save(tmp_path / "scene")
    image = scene.render(scene.cameras[6]).image
    assert error_in_box(image, filmed.images[6]) < 0.65 * paint_error(filmed, 6)
    np.testing.assert_array_equal(fsm.Scene.load(tmp_path / "scene").render(scene.cameras[6]).image, image)


@pytest.mark.slow
def test_far_views_show_what_all_the_near_ones_hide(filmed, tmp_path):
    scene = fsm.reconstruct(masked_capture(filmed, tmp_path, dict.fromkeys(range(3, 12), np.s_[4:44, 14:50])))
    assert error_in_box(scene.render(scene.cameras[8]).image, filmed.images[8]) < 0.8 * paint_error(filmed, 8)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--gaussians", "--steps=25"], ["--dynamic"]], ids=str)
def test_masks_do_not_assume_the_cpu(flags, filmed, tmp_path):
    capture = masked_capture(filmed, tmp_path / "capture", dict.fromkeys(range(3, 12), BOX))
    flags = *flags, "--device", other_device.NAME, "--out", tmp_path / "scene"
    succeed("reconstruct", capture, *flags, main="fsm.__main__:main", before=other_device.install)
    assert len(fsm.Scene.load(tmp_path / "scene").cameras) == 12


def test_frames_with_masks_can_extend_a_scene_without(filmed, guided_weights, tmp_path):
    first = captures.Truth(filmed.images[:4], filmed.poses[:4], filmed.intrinsics)
    start = captures.manifest(first, tmp_path / "first", times=[*range(4)])
    scene = fsm.reconstruct(start, weights=guided_weights, dynamic=False, keep_views=11)
    scene.extend(masked_capture(filmed, tmp_path / "all", {6: BOX}, times=[*range(12)]))
    state = scene._representation.state
    hidden = 1 - state.source_views[0].visibility(range(11), (48, 64))[:, 0]
    assert hidden.sum(dim=(1, 2)).tolist() == [24 * 20 * (view == 6) for view in state.stored_indices.tolist()]


def test_the_ray_table_does_not_take_in_ignored_pixels():
    views, _ = film(np.linspace(0, 1, 8), 0.5)
    visibility = torch.ones(8, 1, *SIZE_HW)
    visibility[::2, :, 8:40, 8:40] = 0
    spoilt = sources(views._replace(images=views.images.lerp(torch.tensor([1.0, 0, 1]).view(3, 1, 1), 1 - visibility)))

    def score(source_views):
        readout = recall(write_views(source_views, 20_000), views.cameras, SIZE_HW)
        return psnr(readout.colours[:, -1], views.images).mean()

    masked = replace(spoilt, visibility=sources(views._replace(images=visibility)).images)
    clean_score = score(sources(views))
    assert score(masked) > clean_score - 1.5
    assert score(spoilt) < clean_score - 4


def with_passer_by(view, is_hidden):
    visibility = torch.ones(48, 64)
    visibility[BOX] = 1 - is_hidden
    image = view.image().lerp(torch.tensor([0.0, 1, 0]).view(3, 1, 1), 1 - visibility)
    return TrainingView(view.camera, lambda: image, lambda: visibility)


@pytest.mark.slow
def test_a_rig_is_fitted_around_a_passer_by():
    wall = toy_world.wall()
    cameras = [toy_world.camera(centre, time) for time in (0, 0.5, 1) for centre in CENTRES]
    images, depths = zip(
        *(toy_world.render(view, wall, toy_world.ball(view.time, 0.9)) for view in cameras), strict=True
    )
    depths = torch.stack(depths[8:16]).double()
    views = [
        with_passer_by(view, index % 3 == 0) for index, view in enumerate(map(toy_world.training_view, cameras, images))
    ]
    model = fit_rig(
        views, find_rig(cameras, 9), depths, depths.isfinite(), 200, np.random.default_rng(0), CPU, Checkpoint()
    )
    for camera in cameras[::9]:
        assert toy_world.ball_error(model, camera, 0.9, wall) < 0.25


@pytest.mark.slow
def test_a_lone_subject_is_fitted_around_a_passer_by():
    views = [with_passer_by(view, index % 3 == 0) for index, view in enumerate(jumping_views(40))]
    model = fit_lone_subject(views, torch.tensor(BLUE), 100, np.random.default_rng(0), CPU, Checkpoint())
    assert toy_world.ball_error(model, views[21].camera, FLIGHT, background=BLUE) < 0.25


def test_training_neither_reads_nor_learns_ignored_pixels(filmed, tmp_path):
    network = NetworkConfig(**TINY)
    capture = masked_capture(filmed, tmp_path, dict.fromkeys(range(12), BOX))
    samples = scene_data(network, path=str(capture), views=ViewSampling(inputs=4, targets=2)).train
    batch = default_collate([samples.draw(0, np.random.default_rng(0))])
    assert batch.hidden[0, :, [8, 0], 8].tolist() == [[1, 0]] * 4
    assert batch.targets_visible[0, :, 0, [8, 0], 8].tolist() == [[False, True]] * 2
    module = FsmModule(network)
    spoilt = batch._replace(targets=batch.targets._replace(images=batch.targets.images * batch.targets_visible))
    losses = [module._rendering_loss(module.network.encode(batch.inputs), each) for each in (batch, spoilt)]
    assert losses[0] == losses[1] > 0


@pytest.mark.usefixtures("random_vgg16")
def test_metrics_average_over_visible_pixels_alone():
    truths = torch.rand(1, 3, 64, 64)
    images = truths + 0.1 * torch.randn(2, 3, 64, 64)
    visible = (torch.arange(64) < 32).expand(1, 1, 64, 64)
    for metric, tolerance in ((psnr, 1e-5), (ssim, 0.01), (Lpips(download=False), 0.15)):
        cropped = metric(images[..., :32], truths[..., :32])
        assert_close(metric(images * visible, truths, visible), cropped, rtol=tolerance, atol=0)


def test_evaluate_scores_only_what_the_masks_of_targets_leave(filmed, run, weights, tmp_path):
    capture = masked_capture(filmed, tmp_path, {4: BOX, 9: np.s_[:]})
    plan = {"input_index": [3], "target_index": [4, 9]}
    captures.edit_json(capture, lambda content: content.update(index_plan=plan))
    (scores,) = json.loads(run(main, "evaluate", capture, "--weights", weights, "--no-lpips", "--json").out)["captures"]
    visible = np.ones((48, 64), bool)
    visible[BOX] = False
    copy, target = (from_pixels([filmed.images[view][visible][None]]) for view in (3, 4))
    assert scores["copy_nearest"]["psnr"] == pytest.approx(float(psnr(copy, target)), abs=1e-3)
    assert (scores["targets"], scores["masked_targets"], scores["hidden_targets"]) == (["images/view_004.png"], 1, 1)


def test_evaluate_scores_only_the_covisible_pixels_of_dycheck(run, weights, tmp_path):
    flags = "--weights", weights, "--no-lpips", "--json"
    (scores,) = json.loads(run(main, "evaluate", dynamic_captures.dycheck(tmp_path), *flags).out)["captures"]
    assert scores["masked_targets"] == len(scores["targets"]) > 0
