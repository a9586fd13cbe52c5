"""From generated colour traces to a heart rate, or to the right reason for giving none."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.generated_pulses import beats, frame_times_s, skin_segment
from rppg.pipeline.analysis import VideoInfo, analyse
from rppg.signal.classical import METHODS, classical_bvp

TIMES_S = frame_times_s(20)


def analyse_segments(*segments, method="pos", fps=30):
    end_s = segments[-1].times_s[-1]
    measurement, _ = analyse(segments, method, VideoInfo((0, end_s), frame_times_s(end_s, fps)))
    return measurement


@pytest.mark.parametrize("method", METHODS)
def test_every_method_reads_a_planted_pulse_the_right_way_up(rng, method):
    pulse = 0.003 * beats(TIMES_S, 72.3)
    segment = skin_segment(rng, pulse, noise=0.0003)
    assert analyse_segments(segment, method=method).bpm == pytest.approx(72.3, abs=0.2)
    assert np.corrcoef(classical_bvp(method, segment.colours), pulse)[0, 1] > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("grey", [False, True])
def test_constant_or_grey_frames_give_no_rate_and_no_nan(rng, method, grey):
    segment = skin_segment(rng, np.zeros(300), noise=0.001 * grey)
    result = analyse_segments(replace(segment, patches=segment.patches[..., [1, 1, 1]]), method=method)
    assert not result.reliable
    assert np.isfinite([result.snr_db, *result.wave]).all()


@pytest.mark.parametrize("harmonic", [0.2, 0.8, 1.2])
def test_rates_from_40_to_200_are_read_despite_harmonics_and_drift(rng, harmonic):
    for bpm in (40, 45.4, 58.7, 83.1, 101.6, 120.2, 163.9, 200):
        segment = skin_segment(rng, 0.003 * beats(TIMES_S, bpm, harmonic), drift=1e-4)
        assert analyse_segments(segment).bpm == pytest.approx(bpm, abs=0.4)


def test_a_harmonic_that_dwarfs_its_fundamental_is_not_reported(rng):
    result = analyse_segments(skin_segment(rng, 0.002 * beats(TIMES_S, 60, harmonic=1.8)))
    assert not result.reliable
    assert "twice" in result.reason


def test_the_rate_is_followed_over_time(rng):
    times_s = frame_times_s(60)
    result = analyse_segments(skin_segment(rng, 0.003 * beats(times_s, 130 - 0.8 * times_s)))
    assert [window.time_s for window in result.windows] == pytest.approx(range(5, 56))
    assert [window.bpm for window in result.windows] == pytest.approx(130 - 0.8 * np.arange(5, 56), abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [5, 10, 40])
def test_noise_gets_no_rate(rng, seconds):
    results = [
        analyse_segments(skin_segment(rng, np.zeros(30 * seconds), drift=drift)) for drift in (0, 1e-4, 1e-3) * 6
    ]
    assert {(result.bpm, result.reliable) for result in results} == {(None, False)}
    assert {window.bpm for result in results for window in result.windows} == {None}


def test_steps_and_drift_of_the_exposure_do_not_hide_a_pulse_in_dark_skin(rng):
    segment = skin_segment(rng, 0.0012 * beats(TIMES_S, 66))
    gain = 0.3 * (1 + 0.2 * np.sin(TIMES_S / 2)) * np.array([1.08, 1.1, 1.13])[:, None] ** (TIMES_S // 7)
    assert analyse_segments(replace(segment, patches=segment.patches * gain.T[:, None])).bpm == pytest.approx(
        66, abs=0.5
    )


def test_rhythms_that_are_no_pulse_are_named(rng):
    rhythm = beats(TIMES_S, 90, 0)
    segment = skin_segment(rng, 0.003 * rhythm)
    tint = 1 - 0.003 * rhythm[:, None, None] * [0.43, 1, 0.69]
    assert analyse_segments(segment).reliable
    artefacts = [
        ("movement", replace(segment, anchors=segment.anchors + rhythm[:, None, None] * [0, 3])),
        ("flicker", replace(segment, backdrop=segment.backdrop * tint)),
        ("flicker", replace(segment, patches=segment.patches * (1 + 0.04 * rhythm[:, None, None]))),
    ]
    for cause, artefact in artefacts:
        assert cause in analyse_segments(artefact).reason


def test_a_pulse_is_found_behind_a_stronger_light_that_the_background_shows(rng):
    tint = 1 - 0.006 * beats(TIMES_S, 96)[:, None, None] * [0.43, 1, 0.69]
    segment = skin_segment(rng, 0.002 * beats(TIMES_S, 67))
    result = analyse_segments(replace(segment, patches=segment.patches * tint, backdrop=segment.backdrop * tint))
    assert result.bpm == pytest.approx(67, abs=0.5)
    assert result.warnings == ["Removed a rhythm of 96 a minute, which comes from flicker and is no pulse."]


def test_each_window_that_is_left_out_has_its_own_reason(rng):
    times_s = frame_times_s(100)
    segment = skin_segment(rng, 0.003 * beats(times_s, 80) * (times_s < 75))
    nods = (beats(times_s, 80, 0) * (np.abs(times_s - 50) < 6))[:, None, None] * [0, 3]
    result = analyse_segments(replace(segment, anchors=segment.anchors + nods, seen=np.abs(times_s - 20) > 3))
    reasons = {window.time_s: window.reason for window in result.windows}
    assert [reasons[second] for second in (8, 20, 35, 50, 65, 90)] == [None, "hidden", None, "movement", None, "weak"]
    assert all(window.reliable == (window.reason is None) for window in result.windows)
    assert not ((np.abs(result.beats_s - 20) < 3) | (result.beats_s > 85)).any()


def test_keyframes_are_blamed_only_if_they_show(rng):
    keyframes = np.arange(600) % 30 == 0
    sawtooth = skin_segment(rng, 0.004 * (np.arange(600) % 30) / 30, noise=0.0001)
    assert "keyframes" in analyse_segments(replace(sawtooth, keyframes=keyframes)).reason
    assert analyse_segments(replace(skin_segment(rng, 0.003 * beats(TIMES_S, 60)), keyframes=keyframes)).reliable


def test_a_network_is_not_believed_without_a_trace_in_the_colours(rng):
    bvp = beats(TIMES_S, 95)
    assert (
        "disagree"
        in analyse_segments(replace(skin_segment(rng, 0 * bvp), network_bvp=bvp), method="factorizephys").reason
    )
    supported = replace(skin_segment(rng, 0.001 * bvp), network_bvp=bvp)
    assert analyse_segments(supported, method="factorizephys").bpm == pytest.approx(95, abs=0.1)


@pytest.mark.parametrize(("fundamental", "bpm"), [(0.3, 46), (0, None)])
def test_a_network_that_weakens_a_slow_pulse_is_not_read_at_double(rng, fundamental, bpm):
    segment = skin_segment(rng, 0.003 * beats(TIMES_S, 46, harmonic=0.4))
    bvp = beats(TIMES_S, 92, 0) + fundamental * beats(TIMES_S, 46, 0) + 0.1 * rng.normal(size=len(TIMES_S))
    assert analyse_segments(replace(segment, network_bvp=bvp), method="canonicalphys").bpm == pytest.approx(
        bpm, abs=0.5
    )


def test_pieces_must_agree_across_a_gap(rng):
    def pieces(second_bpm):
        bvps = [0.003 * beats(frame_times_s(8), bpm) for bpm in (70, second_bpm)]
        return analyse_segments(skin_segment(rng, bvps[0]), skin_segment(rng, bvps[1], start_s=10))

    assert pieces(72).bpm == pytest.approx(71, abs=0.3)
    assert pieces(72).gaps_s == [pytest.approx((8, 10), abs=0.05)]
    assert "jumps" in pieces(110).reason


def test_too_few_frames_a_second(rng):
    assert "frames a second" in analyse_segments(skin_segment(rng, 0.003 * beats(TIMES_S, 70)), fps=5).reason


def breathing_heart(rng, seconds, noise):
    """Return a segment whose beats are 850 ms apart, and swing by 70 ms at 0.25 Hz."""
    times_s = frame_times_s(seconds)
    return skin_segment(rng, 0.004 * beats(times_s, 60 / (0.85 + 0.07 * np.sin(np.pi * times_s / 2))), noise=noise)


def test_variability_matches_the_planted_intervals(rng):
    hrv = analyse_segments(breathing_heart(rng, 130, noise=0.0002)).hrv
    sdnn_ms = 70 / 2**0.5 * np.sinc(0.85 / 4)  # An interval averages the swing over its own length.
    assert hrv.sdnn_ms == pytest.approx(sdnn_ms, rel=0.15)
    assert hrv.rmssd_ms == pytest.approx(2 * sdnn_ms * np.sin(np.pi * 0.85 / 4), rel=0.15)
    assert hrv.hf_ms2 == pytest.approx(sdnn_ms**2, rel=0.3)
    assert hrv.lf_ms2 < hrv.hf_ms2 / 20


def test_a_timing_error_that_was_not_measured_is_not_zero(rng):
    segment = breathing_heart(rng, 40, noise=0.0001)
    assert analyse_segments(segment).hrv.timing_error_ms > 0
    result = analyse_segments(replace(segment, patches=segment.patches[:, [0] * 14]))
    assert result.hrv.timing_error_ms is None
    assert "timing error is unknown" in result.warnings[0]


def test_variability_is_withheld_when_short_noisy_or_slow(rng):
    assert analyse_segments(breathing_heart(rng, 40, noise=0.0002)).hrv.lf_ms2 is None
    for seconds, noise, fps in ((20, 0.0002, 30), (40, 0.005, 30), (40, 0.0002, 15)):
        result = analyse_segments(breathing_heart(rng, seconds, noise), fps=fps)
        assert result.reliable
        assert result.hrv is None


@pytest.mark.parametrize(
    ("start_bpm", "end_bpm", "harmonics"),
    [(70, 70, (0.3, 1.4)), (70, 70, (0.3, 4)), (130, 70, (1.3, 1.3)), (60, 120, (0.8, 0.8))],
)
def test_no_window_of_a_long_clip_is_doubled_or_halved(rng, start_bpm, end_bpm, harmonics):
    times_s = frame_times_s(90)
    rates_bpm = np.linspace(start_bpm, end_bpm, len(times_s))
    result = analyse_segments(skin_segment(rng, 0.003 * beats(times_s, rates_bpm, np.where(times_s < 55, *harmonics))))
    errors = [window.bpm - np.interp(window.time_s, times_s, rates_bpm) for window in result.windows if window.reliable]
    assert len(errors) > 30
    assert np.abs(errors).max() < 2


@pytest.mark.parametrize("bpm", [33, 36, 38])
def test_a_pulse_below_the_band_is_not_reported_at_double(rng, bpm):
    assert "outside 40 to 200" in analyse_segments(skin_segment(rng, 0.004 * beats(TIMES_S, bpm, 0.5))).reason


def test_grey_video_and_a_missing_background_are_named(rng):
    segment = skin_segment(rng, 0.003 * beats(TIMES_S, 70))
    assert "grey" in analyse_segments(replace(segment, patches=segment.patches[..., [1, 1, 1]])).reason
    assert analyse_segments(segment).warnings == []
    assert "background" in analyse_segments(replace(segment, backdrop=segment.backdrop[:, :0])).warnings[0]
