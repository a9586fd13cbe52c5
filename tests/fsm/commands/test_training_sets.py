"""The commands take each of the paper's training sets, and a mixture of them."""

import json

import pytest

from fsm.__main__ import main
from tests.captures import write_json
from tests.dynamic_captures import TIMES
from tests.training_sets import WRITERS
from vision import fit


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    for writer, (format, _) in WRITERS.items():
        writer(root / format)
    sets = [{"path": format, "weight": 1} for format, _ in WRITERS.values()]
    next(iter(WRITERS))(root / "held out")
    return write_json(root / "mixture.json", {"sets": [*sets, {"path": "held out", "split": "val"}]})


@pytest.mark.parametrize(("format", "cameras"), WRITERS.values())
def test_inspect_and_evaluate(format, cameras, mixture, run, weights):
    report = json.loads(run(main, "inspect", mixture.parent / format, "--format", format, "--json").out)
    assert (report["format"], len(report["frames"])) == (format, TIMES * cameras)
    flags = ("--weights", weights, "--no-lpips", "--json")
    (scores,) = json.loads(run(main, "evaluate", mixture.parent / format, *flags).out)["captures"]
    assert (scores["dynamic"], len(scores["inputs"]) + len(scores["targets"])) == (True, TIMES * cameras)


def test_inspect_lists_the_captures_of_a_mixture(mixture, run):
    reports = json.loads(run(main, "inspect", mixture, "--json").out)["captures"]
    assert [report["format"] for report in reports[:-1]] == [format for format, _ in WRITERS.values()]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixture.json", *(format for format, _ in WRITERS.values())])
def test_training(name, mixture, run, tmp_path):
    flags = ("--preset", "smoke", "--data.path", mixture.parent / name, "--trainer.max_steps", 2)
    outcome = run(fit.main, "fsm", *flags, "--out", tmp_path / "run")
    assert (outcome.status, "Skipped" in outcome.err) == (0, False)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["global_step"] == 2
