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
