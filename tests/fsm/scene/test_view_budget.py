"""Scenes that keep a limited number of views, with the shipped weights unless a test says otherwise."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fsm
from fsm.__main__ import main
from fsm.scene.files import SCENE_FILE, SCENE_FORMAT
from fsm.scene.representations.memory import MemoryRepresentation
from tests import captures
from tests.fsm.model.ray_table.test_table import film
from tests.fsm.scene.test_guided_scene import psnr
from vision.core.errors import InputError
from vision.io.pixels import to_pixels

VIEWS = 32
SWEEP = 4  # Times the sample scene's arc of 40 degrees


def write_capture(folder, views=slice(None), moving=False):
    steps = np.arange(VIEWS)[views]
    filmed, _ = film(SWEEP * steps / VIEWS, steps / VIEWS if moving else 0.5)
    poses, intrinsics_px, _ = filmed.cameras
    truth = captures.Truth(
        list(map(to_pixels, filmed.images)), poses.double().numpy(), tuple(intrinsics_px[0].tolist())
    )
    return captures.manifest(truth, folder, times=steps.tolist() if moving else None)


def held_out(step):
    """Return a camera between two inputs, its true image and its true depth."""
    filmed, inverse_depths = film([SWEEP * step / VIEWS], 0.5)
    pose, intrinsics_px, _ = filmed.cameras.at(0)
    camera = fsm.Camera(pose.double().numpy(), tuple(intrinsics_px.tolist()), filmed.size_hw, step)
    return camera, to_pixels(filmed.images[0]), 1 / inverse_depths[0].numpy()


def score(scene, steps=(2.5, 12.5, 19.5, 29.5)):
    return np.mean([psnr(scene.render(camera).image, truth) for camera, truth, _ in map(held_out, steps)])


def flat_score(steps=(2.5, 12.5, 19.5, 29.5)):
    return np.mean([psnr(truth.mean(axis=(0, 1)), truth) for _, truth, _ in map(held_out, steps)])


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def state_of(scene):
    return scene._representation.state


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("orbit"))


@pytest.fixture(scope="module")
def memory_alone(capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "alone"
    assert main(["reconstruct", str(capture), "--keep-views", "0", "--out", str(folder)]) == 0
    return folder


def test_the_memory_alone_holds_the_scene_and_no_picture(memory_alone):
    scene = fsm.Scene.load(memory_alone)
    camera, _, depth = held_out(12.5)
    assert [file.name for file in memory_alone.iterdir()] == [SCENE_FILE]
    assert len(scene.cameras) == VIEWS
    assert score(scene) > flat_score() + 6
    assert np.median(np.abs(scene.render(camera).depth / depth - 1)) < 0.2
    assert scene.depth_range[0] < np.median(depth) < scene.depth_range[1]


@pytest.mark.parametrize("views", [4, 7])  # With 7, the last chunk is not full.
def test_a_scene_grows_only_by_its_cameras(capture, memory_alone, tmp_path, views):
    fsm.reconstruct(capture, keep_views=0, max_views=views).save(tmp_path)
    assert 0 < size_of(memory_alone) - size_of(tmp_path) < 200 * VIEWS


@pytest.mark.parametrize("size_hw", [(1, 1), (7, 300), (333, 217)])
def test_the_memory_alone_renders_at_any_size(memory_alone, size_hw):
    rendered = fsm.Scene.load(memory_alone).render(replace(held_out(2.5)[0], size_hw=size_hw))
    assert rendered.image.shape == (*size_hw, 3)
    assert np.isfinite(rendered.depth).all()


def test_the_memory_adds_to_a_few_kept_views_and_survives_saving(capture, tmp_path):
    scene = fsm.reconstruct(capture, keep_views=3)
    scene.save(tmp_path)
    state = state_of(scene)
    blanked = replace(state, memory=state.network.backbone.initial_memory(1), budget=state.budget._replace(table=None))
    assert len(state.stored_views.frames) == 3
    assert score(fsm.Scene.load(tmp_path)) == score(scene) > score(fsm.Scene(MemoryRepresentation(blanked))) + 1


def test_a_limit_that_drops_nothing_changes_no_picture(capture):
    unlimited, limited = (fsm.reconstruct(capture, max_views=5, keep_views=limit) for limit in (None, 9))
    assert score(limited, [12.5]) == score(unlimited, [12.5])


@pytest.mark.parametrize("limit", [0, 3])
def test_an_extended_scene_keeps_its_limit_and_both_ends(limit, tmp_path):
    fsm.reconstruct(write_capture(tmp_path / "first", slice(16)), keep_views=limit).save(tmp_path / "scene")
    scene = fsm.Scene.load(tmp_path / "scene")
    scene.extend(write_capture(tmp_path / "second", slice(16, None)))
    scene.save(tmp_path / "scene")
    scene = fsm.Scene.load(tmp_path / "scene")
    assert (len(scene.cameras), len(state_of(scene).stored_indices)) == (VIEWS, limit)
    for step in (2.5, 29.5):
        assert score(scene, [step]) > flat_score([step]) + 6


def test_a_moving_scene_has_layers_for_its_kept_views_also_when_extended(tmp_path):
    scene = fsm.reconstruct(write_capture(tmp_path / "first", slice(8), moving=True), keep_views=3, dynamic=True)
    scene.extend(write_capture(tmp_path / "second", slice(14), moving=True))
    scene.save(tmp_path / "scene")
    scene = fsm.Scene.load(tmp_path / "scene")
    state = state_of(scene)
    assert (len(state.layers.masks), scene.time_range) == (3, (0, 13))
    assert state.stored_indices.max() >= 8
    assert scene.render(held_out(12.5)[0]).motion_mask is not None


def test_gaussians_are_fitted_to_all_views_and_need_no_table(capture, tmp_path):
    fsm.reconstruct(capture, max_views=4, gaussians=True, steps=2, keep_views=0).save(tmp_path)
    scene = fsm.Scene.load(tmp_path)
    assert (state_of(scene).table, state_of(scene).stored_views) == (None, None)
    assert scene.render(scene.cameras[0]).image.std() > 10


def test_weights_without_a_table_say_so_and_still_render(capture, guided_weights, caplog):
    scene = fsm.reconstruct(capture, weights=guided_weights, max_views=4, keep_views=0)
    assert "no ray table" in caplog.text
    assert (scene.render(scene.cameras[0]).depth, scene.depth_range) == (None, None)


def test_a_negative_limit_is_refused(capture):
    with pytest.raises(InputError, match="keep_views must not be negative"):
        fsm.reconstruct(capture, keep_views=-1)


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("table.colour.3.weights", torch.zeros(5, 4)),
        ("budget.indices", torch.tensor([99])),
        ("table.depth.0.weights", None),
    ],
)
def test_a_damaged_table_is_named(memory_alone, tmp_path, name, damaged):
    tensors, header = SCENE_FORMAT.load(memory_alone / SCENE_FILE)
    tensors = {key: tensor for key, tensor in (tensors | {name: damaged}).items() if tensor is not None}
    SCENE_FORMAT.save(tmp_path / SCENE_FILE, tensors, header)
    with pytest.raises(InputError, match=f"{SCENE_FILE} is damaged"):
        fsm.Scene.load(tmp_path)
