from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsm.evaluation.random_views import RandomViews
from tests.fsm.evaluation.test_evaluation import frame_at
from vision.core.errors import InputError
from vision.data.captures.record import Capture

PROTOCOLS = ("sparse", "continuous")


def capture_of(frames):
    return Capture(Path("clip"), "manifest", tuple(frames), timed=True, dynamic=True)


def clip(length, speed=0.1):
    return capture_of(frame_at(speed * time, time) for time in range(length))


def draw(protocol, capture, inputs=None, targets=None):
    """Return the times of the inputs and of the targets."""
    return [[frame.time for frame in frames] for frames in protocol.draw(capture, inputs, targets)]


@given(st.sampled_from(PROTOCOLS), st.integers(2, 30), st.integers(1, 10), st.integers(0, 60), st.integers())
def test_the_counts_are_met_and_no_target_is_an_input(name, input_count, target_count, spare, seed):
    capture = clip(input_count + target_count + spare)
    inputs, targets = draw(RandomViews(name, window=40, seed=seed), capture, input_count, target_count)
    both = inputs + targets
    assert (len(inputs), len(targets), len(set(both))) == (input_count, target_count, len(both))
    assert (inputs, targets) == (sorted(inputs), sorted(targets))
    assert max(both) - min(both) < 40
    if name == "continuous":
        assert sorted(both) == list(range(inputs[0], inputs[-1] + 1))


def test_the_default_is_32_inputs_and_8_targets_from_all_over_a_window_of_136():
    capture = clip(200)
    draws = [draw(RandomViews("sparse", seed=seed), capture) for seed in range(200)]
    assert {(len(inputs), len(targets)) for inputs, targets in draws} == {(32, 8)}
    assert max(np.ptp(inputs + targets) for inputs, targets in draws) == 135
    assert {time for inputs, targets in draws for time in inputs + targets} >= set(range(2, 198))
    assert np.ptp(np.concatenate(draw(RandomViews("sparse", window=0), capture))) > 135


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_draw_depends_on_the_seed_and_the_cameras_alone(name):
    first = draw(RandomViews(name), clip(150))
    assert first == draw(RandomViews(name), replace(clip(150), path=Path("moved")))
    assert first != draw(RandomViews(name, seed=1), clip(150))
    assert first != draw(RandomViews(name), clip(150, speed=0.2))


def test_more_sparse_inputs_keep_the_targets_and_the_earlier_inputs():
    few, many = (draw(RandomViews("sparse"), clip(150), count) for count in (8, 128))
    assert few[1] == many[1]
    assert set(few[0]) < set(many[0])


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_short_clip_lowers_only_the_counts_that_were_not_given(name):
    assert list(map(len, draw(RandomViews(name), clip(20)))) == [16, 4]
    assert list(map(len, draw(RandomViews(name), clip(3)))) == [2, 1]
    for length, inputs, targets in ((20, 32, None), (20, None, 19), (2, None, None)):
        with pytest.raises(InputError, match=f"clip has {length} frames, too few"):
            draw(RandomViews(name), clip(length), inputs, targets)


def test_a_test_camera_is_left_out_and_a_rig_is_refused():
    frames = [replace(frame_at(x, time), split=split) for time in range(5) for x, split in ((time, None), (0, "test"))]
    inputs, targets = RandomViews("sparse").draw(capture_of(frames), None, None)
    assert {*inputs, *targets} == set(frames[::2])
    with pytest.raises(InputError, match="one camera's clip"):
        draw(RandomViews("sparse"), capture_of(replace(frame, split=None) for frame in frames))


@pytest.mark.parametrize(("cameras", "speed", "advice"), [(3, 0, "hold out whole cameras"), (2, 0.1, "the left eye")])
def test_whole_cameras_are_offered_only_where_they_would_be_held_out(cameras, speed, advice):
    frames = [frame_at(camera + speed * time, time) for time in range(5) for camera in range(cameras)]
    with pytest.raises(InputError, match=advice):
        draw(RandomViews("sparse"), capture_of(frames))
