"""Cameras from photographs, and the child process that finds them."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.generated_videos import turn_errors_deg
from tests import captures
from tests.conftest import ROOT
from tests.vision.sfm.conftest import poster_views
from vision.core.errors import InputError
from vision.io.animation import write_frames
from vision.sfm.photos import cameras
from vision.sfm.photos.cameras import find_photo_cameras


def stand_in(monkeypatch, tmp_path, source):
    (tmp_path / "worker.py").write_text(source)
    monkeypatch.setattr(cameras, "_WORKER", tmp_path / "worker.py")


@pytest.mark.slow
def test_many_photographs_in_no_order_find_their_neighbours(tmp_path, monkeypatch):
    truth = captures.generate(26, (180, 240))
    order = np.random.default_rng(0).permutation(26)
    write_frames([truth.images[view] for view in order], tmp_path / "photos")
    monkeypatch.setattr(cameras, "MAX_IMAGES", 24)
    solution = find_photo_cameras(tmp_path / "photos")
    assert len(solution.numbers) == 24
    assert solution.warnings == ("Of the 26 photographs, the sharpest of each of 24 segments is used.",)
    assert turn_errors_deg(solution.world_from_camera, truth.poses[order[solution.numbers]]).max() < 1.5


@pytest.mark.slow
def test_photographs_of_a_flat_scene_are_placed(tmp_path):
    frames, poses = poster_views(6)
    write_frames(frames, tmp_path / "poster")
    assert turn_errors_deg(find_photo_cameras(tmp_path / "poster").world_from_camera, poses).max() < 2


@pytest.mark.slow
def test_photographs_from_one_place_are_refused(detailed_truth, tmp_path):
    fx, fy, cx, cy = detailed_truth.intrinsics
    calibration = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    turns = Rotation.from_euler("y", np.linspace(-6, 6, 5)[:, None], degrees=True).as_matrix()
    warps = calibration @ turns @ np.linalg.inv(calibration)
    write_frames([cv2.warpPerspective(detailed_truth.images[0], warp, (320, 240)) for warp in warps], tmp_path / "pan")
    with pytest.raises(InputError, match="pan has too little parallax"):
        find_photo_cameras(tmp_path / "pan")


@pytest.mark.parametrize(("levels", "count"), [(256, 4), (1, 22)])
def test_images_with_nothing_in_common_are_refused(tmp_path, levels, count):
    write_frames(np.random.default_rng(0).integers(0, levels, (count, 64, 64, 3), np.uint8), tmp_path / "noise")
    with pytest.raises(InputError, match=rf"Only 0 of {count} images of .*noise"):
        find_photo_cameras(tmp_path / "noise")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; os.kill(os.getpid(), 9)", "was ended by signal 9 on .*photos: no message"),
        ("import no_such_module", "failed with status 1 on .*photos: ModuleNotFoundError"),
    ],
)
def test_the_death_of_the_worker_is_one_message(truth, tmp_path, monkeypatch, source, message):
    captures.write_images(truth, tmp_path / "photos")
    stand_in(monkeypatch, tmp_path, source)
    with pytest.raises(InputError, match=message):
        find_photo_cameras(tmp_path / "photos")


def test_an_interruption_ends_the_worker(truth, tmp_path, monkeypatch):
    worker_ids = []

    def interrupt(lines):
        worker_ids.append(int(next(lines)))
        raise KeyboardInterrupt

    captures.write_images(truth, tmp_path / "photos")
    stand_in(monkeypatch, tmp_path, "import os, time; print(os.getpid(), flush=True); time.sleep(600)")
    monkeypatch.setattr(cameras, "_show_progress", interrupt)
    with pytest.raises(KeyboardInterrupt):
        find_photo_cameras(tmp_path / "photos")
    with pytest.raises(ProcessLookupError):
        os.kill(worker_ids[0], 0)


@pytest.mark.slow
def test_pycolmap_and_pytorch_never_share_a_process():
    for module, stranger in (("video.cameras", "pycolmap"), ("photos.colmap_worker", "torch")):
        source = f"import sys, vision.sfm.{module}; sys.exit({stranger!r} in sys.modules)"
        assert subprocess.run([sys.executable, "-c", source], cwd=ROOT, check=False).returncode == 0
