import cv2
import numpy as np
import pytest

from benchmarks.generated_videos import write_video
from vision.sfm.footage import read_shots


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """Return a small generated video of some kind, and its truth."""
    folder = tmp_path_factory.mktemp("videos")
    videos = {}

    def filmed(hold, seed, moving=False):
        path = folder / f"{hold}-{seed}-{moving}.mp4"
        if path not in videos:
            videos[path] = write_video(path, hold, moving=moving, seed=seed, frames=24, size_hw=(216, 384))
        return videos[path]

    return filmed


def frames_of(video):
    return [shot.pixels for shot in read_shots(video.path, 640, [])]


def poster_views(count):
    """Return views of a flat poster from an arc before it, and their poses."""
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    poster = cv2.resize(noise, (960, 720), interpolation=cv2.INTER_CUBIC)
    calibration = np.array([[330, 0, 191.5], [0, 330, 107.5], [0, 0, 1]])
    poses = np.tile(np.eye(4), (count, 1, 1))
    frames = []
    for pose, angle in zip(poses, np.linspace(-0.2, 0.2, count), strict=True):
        pose[:3, :3] = cv2.Rodrigues(np.array([0.2, angle, 0]))[0]
        pose[:3, 3] = [480, 360, 0] - 450 * pose[:3, 2]
        frames.append(cv2.warpPerspective(poster, calibration @ np.linalg.inv(pose)[:3, [0, 1, 3]], (384, 216)))
    return frames, poses
