"""`rppg.Stream`."""

import numpy as np
import pytest

import rppg
from benchmarks.generated_pulses import frame_times_s
from tests.rppg.conftest import BPM, patch, portraits
from vision import InputError


def test_a_face_in_a_reused_buffer_gives_an_update_each_second(face_models):
    times_s = frame_times_s(9, 15)
    buffer = np.zeros((96, 96, 3), np.uint8)
    updates = []
    with rppg.Stream() as stream:
        for frame, time_s in zip(portraits(times_s), times_s, strict=True):
            buffer[:] = frame
            updates += filter(None, [stream.push(buffer, 1000 + time_s)])
    assert [int(update.time_s) for update in updates] == list(range(1, 9))
    assert (updates[2].status, updates[2].bpm) == ("hold still", None)
    assert (updates[-1].status, updates[-1].bpm) == ("reliable", pytest.approx(BPM, abs=1))


def test_a_stream_keeps_only_its_last_twenty_seconds():
    times_s = frame_times_s(30, 10)
    with rppg.Stream(region="full") as stream:
        updates = list(map(stream.push, patch(times_s) / 255, times_s))
        assert stream._session.recording.parts[0].count <= 21 * 30
    assert updates[-10].bpm == pytest.approx(BPM, abs=1)


def test_bad_frames_are_refused_and_late_ones_skipped():
    frame = np.full((8, 8, 3), 100, np.uint8)
    with rppg.Stream(region="full") as stream:
        assert [stream.push(frame, time_s) for time_s in (5, 5, 2)] == [None] * 3
        for arguments in ((frame[..., 0], 6), (frame, np.nan)):
            with pytest.raises(InputError, match="push takes a frame"):
                stream.push(*arguments)
    with pytest.raises(InputError, match="closed"):
        stream.push(frame, 7)
