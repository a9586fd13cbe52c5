"""`rppg live`, on a video that is played as a camera."""

import time

import numpy as np

from benchmarks.generated_pulses import frame_times_s, write_video
from rppg.__main__ import main
from rppg.pipeline import stream
from tests.rppg.conftest import patch

FULL = ("--region", "full")


def test_the_printed_rate_follows_a_played_video(run, tmp_path, monkeypatch):
    times_s = frame_times_s(40)
    frames = patch(times_s, np.where(times_s < 17, 66, 96))
    frames[(times_s > 15) & (times_s < 18)] = 0
    video = write_video(tmp_path / "a.mkv", frames, times_s)
    waits_s = []
    monkeypatch.setattr(time, "sleep", waits_s.append)
    monkeypatch.setattr(stream, "_HISTORY_S", 12)
    status, out, _ = run(main, "live", video, *FULL, "--seconds", 35)
    states = {int(line[:4]): line[8:] for line in out.splitlines()}
    assert (status, list(states)) == (0, list(range(1, 36)))
    expected = {3: "hold still", 12: "66 bpm", 17: "no face", 20: "hold still", 35: "96 bpm"}
    assert {second: states[second][: len(text)] for second, text in expected.items()} == expected
    assert max(waits_s) > 10
