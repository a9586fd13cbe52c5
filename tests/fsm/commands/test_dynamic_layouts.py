"""The commands take each layout of dynamic data."""

import json

import pytest

import fsm
from fsm.__main__ import main
from tests import dynamic_captures as layouts
from vision import fit


@pytest.mark.parametrize(
    ("writer", "times"), [(layouts.neural3d, [0, 0, 0, 5, 5, 5]), (layouts.dycheck, [0, 1, 2, 3, 4, 5])]
)
def test_inspect_and_reconstruct(writer, times, run, weights, tmp_path):
    capture = writer(tmp_path / "capture").parent
    assert json.loads(run(main, "inspect", capture, "--json").out)["format"] == layouts.WRITERS[writer]
    flags = ("--weights", weights, "--max-views", 7, "--out", tmp_path / "scene")
    assert run(main, "reconstruct", capture, *flags).status == 0
    scene = fsm.Scene.load(tmp_path / "scene")
    assert scene.dynamic
    assert [camera.time for camera in scene.cameras] == times


def test_evaluate_scores_the_test_camera_from_whole_moments(run, weights, tmp_path):
    flags = ("--weights", weights, "--inputs", 7, "--json")
    (scores,) = json.loads(run(main, "evaluate", layouts.neural3d(tmp_path), *flags).out)["captures"]
    assert scores["inputs"] == [f"cam{camera:02d}_{time:05d}" for time in (0, 5) for camera in (1, 2, 10)]
    assert scores["targets"] == [f"cam00_{time:05d}" for time in range(layouts.TIMES)]


@pytest.mark.slow
def test_training_on_a_folder_of_all_layouts(run, tmp_path):
    for writer in layouts.WRITERS:
        writer(tmp_path / "data" / writer.__name__)
    outcome = run(fit.main, "fsm", "--preset", "smoke", "--data.path", tmp_path / "data", "--out", tmp_path / "run")
    assert (outcome.status, "Skipped" in outcome.err) == (0, False)
