"""Each kind of video gets the model that fits it, or a refusal that says what to film instead."""

import cv2
import numpy as np
import pytest

from benchmarks.generated_videos import position_errors, turn_errors_deg
from tests.vision.sfm.conftest import frames_of, poster_views
from vision.core.errors import InputError
from vision.io.animation import write_frames
from vision.sfm.footage import read_again
from vision.sfm.video import keyframes
from vision.sfm.video.cameras import find_video_cameras

pytestmark = pytest.mark.slow


def solved(frames, tmp_path, fps=30):
    write_frames(frames, tmp_path / "clip.mp4", fps=fps)
    return find_video_cameras(tmp_path / "clip.mp4")


def worst_turn_deg(solution, video, first_number=0):
    return turn_errors_deg(solution.world_from_camera, video.world_from_camera[solution.numbers - first_number]).max()


@pytest.mark.parametrize(
    ("hold", "seed", "moving", "reach"),
    [
        ("travelling", 117, False, "travels"),
        ("travelling", 126, True, "travels"),
        ("short", 111, False, "Walk further"),
        ("turning", 121, False, "only turns"),
        ("turning", 122, True, "only turns"),
        ("fixed", 115, False, "stands still"),
        ("fixed", 116, True, "stands still"),
    ],
)
def test_each_kind_of_video_gets_its_model(film, hold, seed, moving, reach):
    video = film(hold, seed, moving)
    solution = find_video_cameras(video.path)
    assert solution.numbers.tolist() == list(range(24))
    assert worst_turn_deg(solution, video) < 1
    assert reach in solution.describe_reach()
    assert solution.moves == moving
    assert solution.warnings == ()
    assert 384 * np.median(solution.errors()) < 0.5
    if solution.travels:
        assert np.median(position_errors(solution.world_from_camera, video.world_from_camera)) < 0.03
    if hold == "turning":
        assert solution.lenses[0, 0] == pytest.approx(video.focal, rel=0.03)


def test_a_flat_scene_is_solved(tmp_path):
    frames, poses = poster_views(24)
    solution = solved(frames, tmp_path)
    assert solution.travels
    assert not solution.moves
    assert turn_errors_deg(solution.world_from_camera, poses).max() < 0.5


def test_a_cut_gives_the_longest_part_and_says_so(film, tmp_path):
    video = film("travelling", 117)
    solution = solved(frames_of(film("turning", 121))[:12] + frames_of(video), tmp_path)
    assert solution.numbers.tolist() == list(range(12, 36))
    assert worst_turn_deg(solution, video, first_number=12) < 0.5
    assert "from 0.4 to 1.2 s of 1.2" in solution.warnings[0]


def test_a_long_title_does_not_win_over_the_footage(film, tmp_path):
    title = frames_of(film("turning", 121))[0]
    assert solved(frames_of(film("travelling", 117)) + [title] * 90, tmp_path).numbers.tolist() == list(range(24))


def test_a_few_black_frames_are_bridged(film, tmp_path):
    video = film("travelling", 117)
    frames = [pixels * (number not in (10, 11, 12)) for number, pixels in enumerate(frames_of(video))]
    solution = solved(frames, tmp_path)
    assert solution.numbers.tolist() == [*range(10), *range(13, 24)]
    assert worst_turn_deg(solution, video) < 0.5
    assert solution.warnings == ()


def test_a_caption_neither_holds_the_camera_nor_counts_as_motion(film, tmp_path):
    video = film("turning", 121)
    frames = frames_of(video)
    for pixels in frames:
        pixels[170:205, 40:340] = 0
        cv2.putText(pixels, "Our holiday 2024", (50, 197), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    solution = solved(frames, tmp_path)
    assert worst_turn_deg(solution, video) < 0.5
    assert solution.moves is False


def test_a_fast_video_is_thinned_and_keeps_its_frame_numbers(film, tmp_path):
    frames = frames_of(film("turning", 121))
    solution = solved(frames, tmp_path, fps=60)
    assert solution.numbers.tolist() == list(range(0, 24, 2))
    np.testing.assert_allclose(solution.times, solution.numbers / 60, atol=1e-3)
    for number, pixels in zip((6, 14), read_again(tmp_path / "clip.mp4", 640, [6, 14]), strict=True):
        assert np.argmin([np.abs(pixels - frame.astype(int)).mean() for frame in frames]) == number


def test_keyframes_are_the_sharpest_of_their_segments(film, tmp_path, monkeypatch):
    monkeypatch.setattr(keyframes, "USUAL_COUNT", 6)
    sharp = [0, 2, 8, 9, 15, 20, 21, 23]
    frames = frames_of(film("fixed", 115))
    frames = [
        pixels if number in sharp else cv2.GaussianBlur(pixels, (3, 3), 0.6) for number, pixels in enumerate(frames)
    ]
    assert solved(frames, tmp_path).numbers.tolist() == sharp


@pytest.mark.parametrize(
    ("levels", "count", "cause"),
    [
        (2, 40, "too dark.*more light"),
        (30, 40, "too dark"),
        (256, 40, "changes too fast.*move slowly"),
        (256, 2, "lasts only 0.03 s"),
    ],
)
def test_a_video_that_cannot_be_solved_is_refused_with_advice(tmp_path, levels, count, cause):
    with pytest.raises(InputError, match=rf"clip\.mp4.*{cause}"):
        solved(np.random.default_rng(0).integers(0, levels, (count, 120, 160, 3), np.uint8), tmp_path)


def test_a_video_of_photographs_is_matched(detailed_truth, tmp_path):
    order = [0, 5, 1, 4, 2, 3]
    solution = solved([detailed_truth.images[view] for view in order], tmp_path)
    assert turn_errors_deg(solution.world_from_camera, detailed_truth.poses[order]).max() < 3
