"""`fsm poses`, and the other commands on a video that has no poses."""

import json
import subprocess
import sys

import numpy as np
import pytest

import fsm
from fsm.__main__ import main
from tests.vision.sfm.conftest import film  # noqa: F401
from vision.data.captures.discovery import load_capture
from vision.fit import main as fit_main
from vision.io.images import read_image
from vision.sfm.unposed import load_or_estimate_poses

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]
READ_BY_PYCOLMAP = """
import sys, pycolmap
model = pycolmap.Reconstruction(sys.argv[1])
stated = model.compute_mean_reprojection_error()
model.update_point_3d_errors()
counts = model.num_reg_images(), model.num_cameras(), model.num_points3D()
print(*counts, stated, model.compute_mean_reprojection_error())
"""


@pytest.fixture
def still(film):  # noqa: F811
    return film("travelling", 117).path


@pytest.fixture
def moving(film):  # noqa: F811
    return film("fixed", 116, moving=True).path


def test_poses_writes_both_formats_with_the_same_cameras(run, still, tmp_path):
    status, out, _ = run(main, "poses", still, "--out", tmp_path, "--size", 192)
    assert status == 0
    assert "The camera travels" in out
    expected = load_or_estimate_poses(still).frames
    for format in ("transforms", "colmap"):
        capture = load_capture(tmp_path, format)
        assert not capture.dynamic
        assert capture.warnings == ()
        for frame, full_size in zip(capture.frames, expected, strict=True):
            np.testing.assert_allclose(frame.world_from_camera, full_size.world_from_camera, atol=1e-6)
            np.testing.assert_allclose(frame.intrinsics_px, np.divide(full_size.intrinsics_px, 2))
            assert frame.distortion == full_size.distortion
    assert read_image(tmp_path / "images_4/frame_00003.png").shape == (27, 48, 3)

    printed = subprocess.check_output([sys.executable, "-c", READ_BY_PYCOLMAP, tmp_path / "sparse/0"])
    images, cameras, points, stated_error_px, error_px = map(float, printed.split())
    assert (images, cameras) == (24, 1)
    assert stated_error_px == pytest.approx(error_px)
    assert error_px < 0.3
    header, _, vertices = (tmp_path / "sparse_pc.ply").read_bytes().partition(b"end_header\n")
    assert f"element vertex {points:.0f}\n".encode() in header
    assert len(vertices) == 15 * points > 1500


@pytest.mark.parametrize(
    "own_file", ["images/mine.txt", "sparse/notes.txt", "sparse/1/cameras.bin", "images/.notes", "sparse_pc.ply"]
)
def test_poses_replaces_only_its_own_output(run, moving, tmp_path, own_file):
    arguments = "poses", moving, "--out", tmp_path, "--size", 32
    assert "stays in one place" in run(main, *arguments).err
    assert load_capture(tmp_path).dynamic
    assert "--overwrite" in run(main, *arguments).err
    assert run(main, *arguments, "--overwrite").status == 0
    (tmp_path / own_file).parent.mkdir(exist_ok=True)
    (tmp_path / own_file).write_text("mine")
    assert "did not write" in run(main, *arguments, "--overwrite").err
    assert (tmp_path / own_file).read_text() == "mine"


def test_poses_names_what_is_no_footage(run, tmp_path):
    assert "does not exist" in run(main, "poses", tmp_path / "a.mp4", "--out", tmp_path / "out").err
    assert "neither a video nor" in run(main, "poses", tmp_path, "--out", tmp_path / "out").err


@pytest.mark.parametrize(("flags", "dynamic"), [((), True), (("--static",), False)])
def test_reconstruct_finds_out_what_moves_unless_it_is_told(run, moving, tmp_path, flags, dynamic):
    status, _, err = run(main, "reconstruct", moving, "--out", tmp_path, "--size", 48, "--max-views", 4, *flags)
    assert status == 0
    assert "stands still" in err
    assert ("Something moves" in err) == dynamic
    scene = fsm.Scene.load(tmp_path)
    assert scene.dynamic == dynamic
    for path in ("capture", "orbit", "spiral", "bullet-time"):
        assert scene.render(scene.camera_path(path, frames=3)[1]).image.std() > 10


def test_inspect_evaluate_and_fit_take_a_video(run, still, tmp_path):
    assert "Poses    consistent" in run(main, "inspect", still).out
    scores = json.loads(run(main, "evaluate", still, "--size", 96, "--targets", 2, "--no-lpips", "--json").out)
    assert scores["model"]["psnr"] > scores["copy_nearest"]["psnr"]
    flags = "--preset=smoke", f"--data.path={still}", "--trainer.max_steps=1", f"--out={tmp_path}"
    assert run(fit_main, "fsm", *flags).status == 0
