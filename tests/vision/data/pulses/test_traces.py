"""A sensor's table gives the same trace however it was saved, or an error that names the cause."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from tests import pulse_trees as trees
from tests.pulse_trees import TIMES_S, bvp
from vision import InputError
from vision.data.pulses.traces import read_trace

SENSOR_S = np.arange(0, 8, 0.01)


MIDNIGHT = datetime(2024, 3, 1, 23, 59, 57)


def moment(time_s):
    return MIDNIGHT + timedelta(seconds=time_s)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,ppg", lambda n, t, v: f"{t:.3f},{v:.4f}"),
        ("Zeit (ms);Wert", lambda n, t, v: f"{1000 * t:.1f};{v:.4f}".replace(".", ",")),
        ("PPG\tTimestamp", lambda n, t, v: f"{v:.4f}\t{1.7e18 + 1e9 * t:.0f}"),
        ("", lambda n, t, v: f"{1e6 * t:.0f} {v:.4f}"),
        ("", lambda n, t, v: f"{1000 * t:.0f},{5000 + 1000 * v:.0f}"),
        ("", lambda n, t, v: f"{v:.4f}".replace(".", ",")),
        ("", lambda n, t, v: f"{n},{v:.4f}"),
        (",bvp", lambda n, t, v: f"{n},{v:.4f}"),
        ("sample,signal,", lambda n, t, v: f"{n},{v:.4f},"),
        ("timer,hr", lambda n, t, v: f"{1000 * t:.2f},{v:.4f}"),
        ("datetime,hr", lambda n, t, v: f"{moment(t)},{v:.4f}"),
        ("when,value", lambda n, t, v: f"{moment(t).isoformat()}+01:00,{v:.4f}"),
        ("Date;Time;Pulse rate;Pleth", lambda n, t, v: f"{moment(t):%d.%m.%Y;%H:%M:%S,%f};{70 + n % 3};{v:.4f}"),
        ("time,pulse,wave", lambda n, t, v: f"{t:.3f},{70 + n // 100 % 2},{v:.4f}"),
        ("ms;value;remarks", lambda n, t, v: f"{10 * n};{1000 + 500 * v:,.0f};{'seated' * (n == 5)}"),
        ("when;value", lambda n, t, v: f"{moment(t):%d %b %Y %H:%M:%S.%f};{v if n else 'NaN'}"),
        ("time (min),ppg,acc", lambda n, t, v: f"{t / 60:.6f},{'' if n % 3 else v},{n % 7}"),
        ("time,pulse,signal_strength", lambda n, t, v: f"{t:.2f},{v:.4f},{n % 7}" if n < 799 else "7.9"),
        ("time,ppg", lambda n, t, v: f"{moment(t):%I:%M:%S.%f %p},{v:.4f}"),
        ("time,ppg", lambda n, t, v: f"00:00:{t:06.3f},{v:.4f}" if t > 0.015 else ""),
        ("time,ppg", lambda n, t, v: f"{moment(t + 0.6):%H:%M:%S},{v:.4f}"),
        ("1495437325.0\n100.0", lambda n, t, v: f"{v:.4f}"),
        ("ppg", lambda n, t, v: '""' if n % 10 == 5 or 200 < n < 210 else f"{v:.4f}"),
        ("unix time,ppg", lambda n, t, v: f"{1.7e9 + n // 100:.0f},{v:.4f}"),
    ],
)
def test_a_trace_reads_alike_however_it_was_saved(tmp_path, header, row):
    lines = [header, *(row(number, time_s, bvp(time_s)) for number, time_s in enumerate(SENSOR_S))]
    (tmp_path / "a.csv").write_text("\r\n".join(lines).strip(), "utf-8-sig")
    times_s = np.arange(1, 238) / 30
    pulse = read_trace(tmp_path / "a.csv").at(times_s, SENSOR_S[[0, -1]])
    assert np.corrcoef(pulse, bvp(times_s))[0, 1] > 0.999


def write_rows(path, header, row):
    lines = [header, *(row(number, time_s, f"{bvp(time_s):.4f}") for number, time_s in enumerate(SENSOR_S))]
    path.write_text("\n".join(lines).strip(), "utf-8")
    return path


def test_times_with_a_unit_keep_the_heart_rate_of_a_trace_that_outlasts_its_video(tmp_path):
    """Spreading these 30 s over the video's 20 s would turn 70 bpm into 105."""
    rows = [f"{time_s:.3f} s,{np.sin(2 * np.pi * 70 / 60 * time_s):.4f}" for time_s in np.arange(900) / 30]
    (tmp_path / "a.csv").write_text("\n".join(["time,ppg", *rows]))
    frame_times_s = np.arange(600) / 30
    pulse = read_trace(tmp_path / "a.csv").at(frame_times_s, frame_times_s)
    assert np.abs(np.fft.rfft(pulse, 1800)).argmax() == 70


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("separator", "spell"),
    [
        (",", lambda t: f"{1000 * t:.0f} ms"),
        (",", lambda t: f"{t:.3f}s"),
        (";", lambda t: f"{t:.3f} s".replace(".", ",")),
        (",", lambda t: f'"{t:.3f}\u00a0Sec."'.replace(".", ",", 1)),
        (" ", lambda t: f"{t:.3f} s"),
        (" ", lambda t: f"{t:.3f} s".replace(".", ",")),
        ("\t", lambda t: f"{t / 60:.6f} min"),
        (",", lambda t: f"{1e6 * t:.3e} µs"),
        (";", lambda t: f"{1000 * t:,.0f} ms"),
        (",", lambda t: f"{t:.2f} seconds" if t else "0"),
        (",", lambda t: f"{1000 * t:.0f} ms" if t < 1 else f"{t:.3f} s"),
        (",", lambda t: f"{(t + 117) // 60:.0f}m{(t + 117) % 60:.2f}s"),
    ],
)
def test_times_may_carry_their_unit(tmp_path, named, separator, spell):
    path = write_rows(tmp_path / "a.csv", f"time{separator}ppg" * named, lambda n, t, v: f"{spell(t)}{separator}{v}")
    trace = read_trace(path)
    assert trace.times_s == pytest.approx(SENSOR_S, abs=1e-3)
    assert trace.values == pytest.approx(bvp(SENSOR_S), abs=1e-3)


@pytest.mark.parametrize(
    ("header", "spell", "cause"),
    [
        ("time,ppg", lambda n, t: f"{t:.2f} ticks", "line 2: time is '0.00 ticks'"),
        ("time,ppg", lambda n, t: "", "line 2: time is ''"),
        ("time,ppg", lambda n, t: "n/a" if n == 7 else f"{t:.2f} s", "line 9: time is 'n/a'"),
        ("time,ppg", lambda n, t: {1: "10 ms", 2: "20"}.get(n, f"{t:.2f} s"), "line 4: time is '20'"),
        ("", lambda n, t: f"PT{t:.2f}S", "line 1: column 1 is 'PT0.00S'"),
        ("x,ppg", lambda n, t: f"13.58.{t:06.3f}", "line 2: x is '13.58.00.000'"),
        ("x,ppg", lambda n, t: "" if n == 7 else f"{t:.2f}", "line 9: x is ''"),
        ("x,ppg", lambda n, t: f"{moment(t):%H:%M:%S}" if n else "", "line 2: '' is not a time"),
        ("x,ppg", lambda n, t: "10 ms", "do not rise"),
    ],
)
def test_times_that_cannot_be_read_are_never_ignored(tmp_path, header, spell, cause):
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        read_trace(write_rows(tmp_path / "a.csv", header, lambda n, t, v: f"{spell(n, t)},{v}"))


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("date", lambda n: "01.03.2024"),
        ("image", lambda n: f"{n:04d}.png"),
        ("task", lambda n: f"trial {n // 100}"),
        ("packet", lambda n: n % 256),
        ("validated", lambda n: "yes"),
    ],
)
def test_other_columns_are_not_taken_for_times(tmp_path, name, spell):
    trace = read_trace(write_rows(tmp_path / "a.csv", f"{name},ppg", lambda n, t, v: f"{spell(n)},{v}"))
    assert (trace.times_s, len(trace.values)) == (None, len(SENSOR_S))


def test_a_trace_has_no_values_in_its_gaps_or_beyond_its_ends(tmp_path):
    rows = [f"{t:.2f},{'' if 4.9 < t < 5.3 or t == 6 else bvp(t)}" for t in SENSOR_S if t > 1 and not 3 < t < 4]
    (tmp_path / "a.csv").write_text("\n".join(["t,ppg", *rows]))
    pulse = read_trace(tmp_path / "a.csv").at(np.array([0.5, 2, 3.5, 5.1, 6, 9]), TIMES_S)
    assert pulse == pytest.approx([np.nan, bvp(2), np.nan, np.nan, bvp(6), np.nan], abs=0.01, nan_ok=True)


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("time,red,infrared", [SENSOR_S, bvp(SENSOR_S), -bvp(SENSOR_S)], "Name it `ppg`"),
        ("time,ppg", [SENSOR_S % 4, bvp(SENSOR_S)], "do not rise"),
        ("time,ppg", [SENSOR_S, 0 * SENSOR_S], "hardly changes"),
        ("time,bpm", [np.arange(60), 70 + np.arange(60) % 3], "not its heart rate"),
        ("time,heart_rate", [SENSOR_S, 70 + bvp(SENSOR_S)], "not its heart rate"),
        ("time,hr", [np.arange(60) * 200, 70 + np.arange(60) % 3], "not the heart rate"),
    ],
)
def test_what_is_not_one_bvp_signal_is_refused(tmp_path, header, columns, cause):
    trees.table(tmp_path / "a.csv", header, *columns)
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        read_trace(tmp_path / "a.csv").at(TIMES_S, TIMES_S)


@pytest.mark.parametrize(
    ("name", "seconds", "bpm"),
    [
        ("heartpy_data", 24.8, 58.5),
        ("heartpy_data2", 128, 62),
        ("heartpy_data3", 681, 99),
        ("vitallens_sample_vitals_1", 11.8, 75.4),
    ],
)
def test_real_traces(third_party, name, seconds, bpm):
    times_s = np.arange(0, seconds, 1 / 30)
    pulse = read_trace(third_party(f"rppg/data/ppg/{name}.csv")).at(times_s, times_s)
    assert np.isfinite(pulse).mean() > 0.99
    rates_bpm = np.fft.rfftfreq(2**15, 1 / 1800)
    power = np.abs(np.fft.rfft(np.nan_to_num(pulse - np.nanmean(pulse)), 2**15))
    assert rates_bpm[np.argmax(power * (rates_bpm > 45) * (rates_bpm < 110))] == pytest.approx(bpm, abs=2)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_clock_needs_no_header(separator, tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"2024-03-01 13:58:{n / 10:06.3f}{separator}{n % 7}\n" for n in range(50)))
    trace = read_trace(tmp_path / "a.csv")
    assert (trace.values.tolist(), trace.times_s[-1]) == ([n % 7 for n in range(50)], pytest.approx(4.9))
