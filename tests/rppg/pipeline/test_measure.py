"""`rppg.measure` on videos, folders and arrays."""

import tracemalloc

import numpy as np
import pytest

import rppg
from benchmarks.generated_pulses import BLOOD, SKIN_COLOUR, beats, frame_times_s, write_video
from tests.rppg.conftest import BPM, patch, portraits
from vision import InputError
from vision.io.images import encode_png


@pytest.mark.parametrize("fps", [15, 25, 61])
def test_the_frame_rate_does_not_change_the_rate(tmp_path, fps):
    times_s = frame_times_s(10, fps)
    video = write_video(tmp_path / "a.mkv", patch(times_s), times_s)
    assert rppg.measure(video, region="full").bpm == pytest.approx(BPM, abs=0.5)


@pytest.mark.slow
def test_arrays_of_any_type_folders_and_videos_agree(tmp_path, patch_video):
    times_s = frame_times_s(12)
    frames = patch(times_s)
    expected = rppg.measure(str(patch_video), region="full").bpm
    for index, frame in enumerate(frames):
        (tmp_path / f"{index}.png").write_bytes(encode_png(frame))
    arrays = [frames, frames / 255, frames.astype(np.float32), frames.astype(np.uint16) * 257]
    for same in (*arrays, list(frames), tmp_path):
        assert rppg.measure(same, fps=30, region="full").bpm == pytest.approx(expected, abs=0.05)
    selected = np.random.default_rng(0).random(len(frames)) > 0.3
    assert rppg.measure(frames[selected], times_s=times_s[selected], region=(1, 1, 10, 6)).bpm == pytest.approx(
        BPM, abs=0.5
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "crf"), [("a.mp4", "10"), ("a.mov", "24"), ("a.mkv", "38")])
def test_a_compressed_copy_agrees_or_is_unreliable(tmp_path, name, crf):
    times_s = frame_times_s(12)
    video = write_video(tmp_path / name, portraits(times_s), times_s, "libx264", "yuv420p", crf=crf, g="30")
    result = rppg.measure(video, region=(36, 36, 24, 30))
    assert result.reliable or crf != "10"
    assert result.bpm in (None, pytest.approx(BPM, abs=1))


@pytest.mark.slow
def test_a_covered_lens_is_a_gap(face_models):
    frames = portraits(frame_times_s(15, 10))
    frames[65:85] = 0
    result = rppg.measure(frames, fps=10)
    assert result.bpm == pytest.approx(BPM, abs=1)
    assert result.gaps_s == [pytest.approx((6.4, 8.6), abs=0.2)]
    assert not ((result.times_s > 6.5) & (result.times_s < 8.5)).any()
    assert "Left out" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["inverted", "on its side", "cut at the nose", "often hidden", "glare"])
def test_the_rate_is_found_in_an_awkward_video(face_models, trouble):
    times_s = frame_times_s(12, 15)
    frames = portraits(times_s, side=128)
    awkward = {
        "inverted": frames[:, ::-1, ::-1],
        "on its side": np.rot90(frames, axes=(1, 2)),
        "cut at the nose": frames[:, :74],
        "often hidden": frames * (times_s % 4 < 3.2)[:, None, None, None],
        "glare": (frames + 3 * beats(times_s, 110, 0)[:, None, None, None]).clip(0, 255),
    }
    assert rppg.measure(awkward[trouble], fps=15).bpm == pytest.approx(BPM, abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["canonicalphys", "pos"])
@pytest.mark.parametrize("light", ["white", "glare", "green"])
def test_a_photograph_under_a_flickering_light_gets_no_rate(face_models, method, light):
    times_s = frame_times_s(12, 15)
    frames = np.pad(portraits(times_s, bpm=0), ((0, 0), (40, 0), (40, 40), (0, 0)), constant_values=120)
    rhythm = beats(times_s, 84, 0)[:, None, None, None]
    changes = {"white": 0.02 * frames, "glare": 2, "green": 0.01 * frames * [0.4, 1, 0.7]}
    assert rppg.measure((frames + rhythm * changes[light]).clip(0, 255), fps=15, method=method).bpm is None


@pytest.mark.parametrize("unit", [1, 1 / 255, 1000])
def test_a_colour_trace_in_any_unit_is_measured(rng, unit):
    times_s = 100 + frame_times_s(20, 25)
    colours = unit * SKIN_COLOUR * (1 - 0.003 * beats(times_s, BPM)[:, None] * BLOOD + 2e-4 * rng.normal(size=(500, 3)))
    colours[200:220] = np.nan
    for timing in ({"fps": 25}, {"times_s": times_s}):
        result = rppg.measure(colours, **timing)
        assert (result.method, result.bpm) == ("pos", pytest.approx(BPM, abs=0.5))
        assert result.gaps_s == [pytest.approx((8, 8.8), abs=0.1)]


@pytest.mark.parametrize(
    ("colours", "options", "cause"),
    [
        (np.ones((300, 3)), {}, "either a positive fps"),
        (np.ones((30, 3)), {"fps": 30}, "too short"),
        (np.ones((300, 3)), {"times_s": 33 * np.arange(300)}, "in seconds"),
        (np.ones((300, 3)), {"fps": 30, "method": "canonicalphys"}, "classical method"),
        (np.linspace(-1, 1, 900).reshape(-1, 3), {"fps": 30}, "Do not centre"),
    ],
)
def test_a_bad_colour_trace_is_refused(colours, options, cause):
    with pytest.raises(InputError, match=cause):
        rppg.measure(colours, **options)


@pytest.mark.parametrize("trouble", ["slows down", "missing rows", "repeated rows"])
def test_a_fast_pulse_in_few_frames_does_not_pass_for_a_slow_one(rng, trouble):
    times_s = frame_times_s(40)
    colours = SKIN_COLOUR * (1 - 0.003 * beats(times_s, 130, 0)[:, None] * BLOOD + 1e-4 * rng.normal(size=(1200, 3)))
    if trouble == "repeated rows":
        colours = colours[::10].repeat(10, axis=0)
    else:
        colours[(np.arange(1200) % 10 > 0) & (times_s > 12 * (trouble == "slows down"))] = np.nan
    result = rppg.measure(colours, fps=30)
    assert result.bpm in (None, pytest.approx(130, abs=1))
    assert result.windows[-1].reason == "slow"


def test_five_seconds_are_enough():
    assert rppg.measure(patch(frame_times_s(5, 15)), fps=15, region="full").bpm == pytest.approx(BPM, abs=1.5)


@pytest.mark.slow
def test_a_long_video_keeps_its_times_in_little_memory():
    times_s = frame_times_s(120, 8)
    frames = patch(times_s, bpm=61)
    tracemalloc.start()
    result = rppg.measure(frames, fps=8, region="full")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.windows[-1].end_s == pytest.approx(120, abs=1)
    assert peak < 3600 * 72 * 72 * 3 * 4 / 10  # A tenth of its canonical frames


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bpm"),
    [("physrecorder/v01_lossless_160.mkv", 71), ("no_truth/evm_face.mp4", 53), ("physrecorder/v01_crf23.mp4", None)],
)
def test_real_clips(third_party, face_models, name, bpm):
    result = rppg.measure(third_party(f"rppg/data/{name}"), method="pos")
    assert result.bpm == pytest.approx(bpm, abs=1) if bpm else "compressed" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize(("name", "bpm"), [("physrecorder/v01_lossless_160.mkv", 71), ("no_truth/evm_face.mp4", 53)])
def test_the_shipped_weights_read_real_faces(third_party, face_models, name, bpm):
    assert rppg.measure(third_party(f"rppg/data/{name}")).bpm == pytest.approx(bpm, abs=1)


@pytest.mark.slow
def test_a_real_face_with_the_released_weights(third_party, face_models):
    weights = third_party("rppg/models/PURE_FactorizePhys_FSAM_Res.safetensors")
    assert rppg.measure(third_party("rppg/data/no_truth/evm_face.mp4"), weights=weights).bpm == pytest.approx(53, abs=1)


def test_repeated_frames_do_not_pass_for_a_high_frame_rate():
    frames = patch(frame_times_s(15, 5), bpm=170).repeat(6, axis=0)
    assert "fewer than 7 new frames" in rppg.measure(frames, fps=30, region="full").reason


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "magic"}, "must be one of"),
        ({"method": "factorizephys"}, "needs --weights"),
        ({"method": "pos", "weights": "a.pth"}, "has no weights"),
        ({"method": "factorizephys", "weights": "shipped"}, "is not for factorizephys"),
        ({"weights": "missing.pth"}, "does not exist"),
        ({"face": 1}, "not tracked"),
        ({"region": (0, 0, 0, 5)}, "needs a corner"),
        ({"region": (0, 0, 5)}, "A region is"),
        ({"region": "half"}, "A region is"),
        ({"fps": None}, "either fps or times_s"),
        ({"fps": float("nan")}, "frame rate"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        rppg.measure(np.ones((9, 4, 4, 3), np.uint8), **{"fps": 30, "region": "full", **options})


def test_a_region_of_two_corners_is_refused():
    with pytest.raises(InputError, match="left, top, width and height"):
        rppg.measure(np.zeros((9, 8, 8, 3), np.uint8), fps=30, region=[(0, 0), (4, 4)])
