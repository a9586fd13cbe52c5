"""Joining the chunks' signals."""

import numpy as np
import pytest

from rppg.model import chunks
from rppg.model.chunks import ChunkedBvp, NetworkThread
from rppg.model.method_choice import Method
from tests.rppg.conftest import flat_crop


@pytest.mark.parametrize("count", [150, 161, 162, 289, 700])
def test_chunks_join_into_one_signal_in_step_with_the_frames(count, monkeypatch):
    truth = np.sin(np.arange(count) * 2 * np.pi / 16)
    monkeypatch.setattr(
        chunks, "load_predictor", lambda *_: lambda crops: np.array([5 + 3 * crop.face.item(0) for crop in crops[:-1]])
    )
    thread = NetworkThread(Method("any"), "cpu")
    bvp = ChunkedBvp(thread)
    for index, value in enumerate(truth):
        bvp.add(flat_crop(index / 30, value))
    np.testing.assert_allclose(bvp.last(count)[0][:-1], 2**0.5 * truth[:-1], atol=0.06)
    bvp.keep_last(150)
    bvp.finish()
    np.testing.assert_allclose(bvp.last(150)[0][:-1], 2**0.5 * truth[-150:-1], atol=0.06)
    thread.close()
