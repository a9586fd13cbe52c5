"""Scenes made with the guided decoder, and the quality of the shipped weights."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch

import fsm
from fsm.__main__ import main
from fsm.evaluation.baselines import copy_nearest, plane_sweep
from fsm.generated.scenes import sample_scene
from fsm.model.weights import SHIPPED_WEIGHTS
from fsm.scene import frame_store
from fsm.scene.files import SCENE_FILE, SCENE_FORMAT
from tests import captures
from tests.captures import Truth
from tests.fsm.scene.test_scene import camera, part
from vision.core.errors import InputError
from vision.io.pixels import to_pixels


def psnr(image, truth):
    return -10 * np.log10(np.mean((image / 255 - truth / 255) ** 2))


class GeneratedCapture:
    """Twelve views of a generated scene as a capture, and the truth for any other."""

    def __init__(self, folder, size_hw, *, moving=False, camera_moves=True):
        self.world, self.path, _ = sample_scene(np.random.default_rng(5))
        self.size_hw = size_hw
        self.moving = moving
        self.camera_moves = camera_moves
        cameras, images, _ = zip(*map(self.view, range(12)), strict=True)
        truth = Truth(images, np.array([view.world_from_camera for view in cameras]), cameras[0].intrinsics_px)
        self.images = images
        self.capture = captures.manifest(truth, folder, times=list(range(12)) if moving else None)

    def view(self, frame, rise=0):
        pose = self.path.poses(np.array([frame / 11 * self.camera_moves]), np.array([[0, -rise, 0.0]]))
        intrinsics = self.path.intrinsics_px(self.size_hw, 1)
        image, inverse_depth, *_ = self.world.render(
            pose, intrinsics, torch.tensor([frame / 11 * self.moving]), self.size_hw
        )
        view = fsm.Camera(pose[0].numpy(), tuple(intrinsics[0].tolist()), self.size_hw, frame)
        return view, to_pixels(image[0]), 1 / inverse_depth[0].numpy()


@pytest.fixture(scope="module")
def static_scene(tmp_path_factory):
    generated = GeneratedCapture(tmp_path_factory.mktemp("still"), (96, 128))
    return generated, fsm.reconstruct(generated.capture)


def test_the_shipped_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size <= 8e6


def test_the_shipped_weights_beat_both_baselines_and_find_the_depth(static_scene):
    generated, scene = static_scene
    view, truth, depth = generated.view(5.5, rise=0.15)
    rendered = scene.render(view)
    state = scene._representation.state
    (sources,) = state.source_views
    target = state.normalize(view).at(0)
    copied = to_pixels(copy_nearest(sources, target))
    swept = to_pixels(plane_sweep(sources, target, view.size_hw))
    assert psnr(rendered.image, truth) - 2 > psnr(swept, truth) > psnr(copied, truth) + 3
    assert np.median(np.abs(rendered.depth / depth - 1)) < 0.03
    assert scene.depth_range[0] < np.median(depth) < scene.depth_range[1]


def test_an_input_view_comes_back(static_scene):
    generated, scene = static_scene
    assert psnr(scene.render(generated.view(4)[0]).image, generated.images[4]) > 38


@pytest.mark.slow
def test_a_slow_camera_sees_no_jump(static_scene):
    generated, scene = static_scene
    views = [generated.view(frame, rise=0.1) for frame in np.linspace(4.8, 5.8, 21)]
    errors = [scene.render(view).image - truth.astype(float) for view, truth, _ in views]
    changes = [np.abs(after - before).mean() for before, after in pairwise(errors)]
    assert max(changes) < 1.5 * np.median(changes)


def test_motion_is_followed_before_a_fixed_camera(tmp_path):
    generated = GeneratedCapture(tmp_path, (96, 128), moving=True, camera_moves=False)
    view, truth, _ = generated.view(5.5)
    cross_fade = np.mean(generated.images[5:7], axis=0)
    assert psnr(fsm.reconstruct(generated.capture).render(view).image, truth) > psnr(cross_fade, truth) + 2


@pytest.mark.slow
def test_a_large_view_has_more_detail_than_an_enlarged_one(tmp_path):
    generated = GeneratedCapture(tmp_path, (200, 360))
    view, truth, _ = generated.view(5.5)
    full, small = (fsm.reconstruct(generated.capture, size=size).render(view).image for size in (360, 180))
    assert psnr(full, truth) > psnr(small, truth) + 1


@pytest.mark.parametrize("size_hw", [(1, 1), (7, 13), (100, 37), (2, 900)])
@pytest.mark.parametrize("views", [1, 2, 8])
def test_any_size_renders_from_any_number_of_views(size_hw, views, truth, guided_weights, tmp_path):
    scene = fsm.reconstruct(captures.manifest(truth, tmp_path), weights=guided_weights, max_views=views, dynamic=True)
    rendered = scene.render(camera(truth, size_hw=size_hw))
    assert (rendered.image.shape, rendered.depth.shape) == ((*size_hw, 3), size_hw)
    assert (rendered.depth > 0).all()


def test_a_camera_that_faces_away_still_renders(truth, guided_weights, tmp_path):
    scene = fsm.reconstruct(captures.manifest(truth, tmp_path), weights=guided_weights, dynamic=True)
    assert np.isfinite(scene.render(camera(truth, world_from_camera=truth.poses[3] @ captures.OPENGL)).depth).all()


def test_the_worlds_scale_changes_only_the_depth(truth, guided_weights, tmp_path):
    poses = truth.poses.copy()
    poses[:, :3, 3] = 1000 * poses[:, :3, 3] + 6e6
    original, scaled = (
        fsm.reconstruct(captures.manifest(part(version, slice(0, 8, 2)), tmp_path), weights=guided_weights).render(
            camera(version)
        )
        for version in (truth, truth.with_poses(poses))
    )
    np.testing.assert_allclose(scaled.image, original.image, atol=1)
    np.testing.assert_allclose(scaled.depth, 1000 * original.depth, rtol=0.01)


def test_a_scene_folder_moves_and_grows(truth, guided_weights, tmp_path):
    def grown_to(count):
        return captures.manifest(part(truth, slice(count)), tmp_path / "capture", times=list(range(count)))

    fsm.reconstruct(grown_to(5), weights=guided_weights, dynamic=True).save(tmp_path / "scene")
    scene = fsm.Scene.load(tmp_path / "scene")
    last = camera(truth, 7, time=7)
    before = psnr(scene.render(last).image, truth.images[7])
    scene.extend(grown_to(8))
    scene.save(tmp_path / "scene")
    shutil.rmtree(tmp_path / "capture")
    moved = (tmp_path / "scene").rename(tmp_path / "moved")
    named = {SCENE_FORMAT.metadata(moved / SCENE_FILE)[key] for key in ("frames", "plates", "masks")}
    assert {file.name for file in moved.iterdir()} == {SCENE_FILE, *named}
    assert np.array_equal(fsm.Scene.load(moved).render(last).image, scene.render(last).image)
    assert psnr(scene.render(last).image, truth.images[7]) > before + 5


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"IDAT", b"idat")), "is damaged"),
    ],
)
def test_lost_frames_are_named(damage, cause, truth, guided_weights, tmp_path):
    fsm.reconstruct(captures.manifest(truth, tmp_path), weights=guided_weights, max_views=2).save(tmp_path / "scene")
    damage(*tmp_path.glob("scene/*.zip"))
    with pytest.raises(InputError, match=rf"frames-\w+\.zip {cause}"):
        fsm.Scene.load(tmp_path / "scene").render(camera(truth))


def test_source_images_stay_on_disk(truth, guided_weights, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_store, "_CACHED_BYTES", 100_000)
    scene = fsm.reconstruct(captures.manifest(truth, tmp_path), weights=guided_weights)
    first = scene.render(camera(truth, 0)).image
    scene.render(camera(truth, 7))
    assert 0 < sum(image.nbytes for image in scene._representation.state.stored_views.frames._cache.values()) <= 100_000
    assert np.array_equal(scene.render(camera(truth, 0)).image, first)


def test_depth_is_written_as_images_and_values(static_scene, run, tmp_path):
    _, scene = static_scene
    scene.save(tmp_path / "scene")
    for out in ("depth", "depth.gif"):
        assert run(main, "render", tmp_path / "scene", "--depth", "--frames", 2, "--out", tmp_path / out).status == 0
    assert sorted(path.name for path in tmp_path.glob("depth/*")) == [
        "00000.npy",
        "00000.png",
        "00001.npy",
        "00001.png",
    ]
    expected = scene.render(scene.camera_path(frames=2, framed=True)[1]).depth
    np.testing.assert_array_equal(np.load(tmp_path / "depth/00001.npy"), expected)


def test_saving_over_a_scene_removes_only_its_own_archive(truth, tmp_path):
    capture = captures.manifest(truth, tmp_path / "capture")
    folder = tmp_path / "scene"
    fsm.reconstruct(capture, size=16).save(folder)
    (first,) = folder.glob("*.zip")
    mine = folder / "frames-202601011200.zip"
    mine.write_text("mine")
    fsm.reconstruct(capture, size=24).save(folder)
    assert not first.exists()
    assert mine.read_text() == "mine"
    assert len(list(folder.glob("*.zip"))) == 2


def test_views_of_one_pixel_are_rendered(truth, tmp_path):
    scene = fsm.reconstruct(captures.manifest(truth, tmp_path), size=1)
    image = scene.render(scene.camera_path("capture")[0]).image
    assert image[0, 0] == pytest.approx(np.mean(truth.images[0], axis=(0, 1)), abs=30)
