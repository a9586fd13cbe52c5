"""The `.gaussians` file, which holds all times of a scene."""

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fsm
from fsm.__main__ import main
from fsm.scene.moving_file import MovingFile
from tests import captures
from vision.io.images import read_image


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moving")
    capture = captures.manifest(captures.generate(4, (24, 32), moving=True), folder / "capture", [10, 12, 14, 16])
    fsm.reconstruct(capture, gaussians=True, steps=10).save(folder / "scene")
    fsm.Scene.load(folder / "scene").export(folder / "all.gaussians")
    return folder / "scene"


def test_it_renders_as_its_scene_does_at_any_time(scene, run, tmp_path):
    assert run(main, "export", scene, "--out", tmp_path / "a.gaussians").status == 0
    for name, source in (("scene", scene), ("file", tmp_path / "a.gaussians")):
        assert run(main, "render", source, "--frames=3", "--out", tmp_path / name).status == 0
    for frame in ("00000.png", "00001.png", "00002.png"):
        errors = np.abs(read_image(tmp_path / "scene" / frame) - 1.0 * read_image(tmp_path / "file" / frame))
        assert errors.mean() < 0.1  # The file has 16 bits.
    file = MovingFile(tmp_path / "a.gaussians", torch.device("cpu"))
    assert file.dynamic
    assert file.time_range == (10, 16)


def test_it_takes_no_single_time(scene, run, tmp_path):
    assert "holds all times" in run(main, "export", scene, "--time=12", "--out", tmp_path / "a.gaussians").err


@pytest.mark.parametrize("name", ["cameras.times", "cameras.world_from_camera", "splats.means"])
def test_a_damaged_one_is_named(scene, run, tmp_path, name):
    with safe_open(scene.with_name("all.gaussians"), "pt") as file:
        metadata = file.metadata()
    tensors = load_file(scene.with_name("all.gaussians"))
    save_file(tensors | {name: tensors[name][:1]}, tmp_path / "cut.gaussians", metadata)
    assert (
        "cut.gaussians is damaged" in run(main, "render", tmp_path / "cut.gaussians", "--out", tmp_path / "a.mp4").err
    )
