"""`fsm evaluate` with the paper's protocols, and with other settings of the memory than the weights' own."""

import json
import re
import shutil
import subprocess
from dataclasses import asdict

import pytest

from fsm.__main__ import main
from fsm.model.config import ElasticConfig
from fsm.model.weights import save_weights
from tests import captures
from tests.conftest import ROOT
from tests.fsm.conftest import tiny_network

SHARED = {"elastic": ElasticConfig(state="shared")}
OFF = {"elastic": ElasticConfig(enabled=False)}


@pytest.fixture
def command(run, truth, tmp_path):
    """Evaluate the tiny network, which has the same tensors whatever its `settings`."""
    capture = captures.manifest(truth, tmp_path / "capture")

    def call(flags, **settings):
        save_weights(tiny_network(**settings), tmp_path / "w.safetensors")
        return run(main, "evaluate", capture, "--weights", tmp_path / "w.safetensors", "--no-lpips", *flags.split())

    return call


@pytest.fixture
def evaluate(command):
    def call(flags="", **settings):
        outcome = command(f"{flags} --json --size 24", **settings)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return call


@pytest.mark.parametrize("name", ["sparse", "continuous"])
def test_a_protocol_is_repeatable_and_recorded(name, evaluate):
    flags = f"--protocol {name} --window 7 --inputs 3 --targets 2"
    report = evaluate(f"{flags} --seed 5")
    (capture,) = report["captures"]
    assert report == evaluate(f"{flags} --seed 5")
    assert report["model"] != evaluate(flags)["model"]
    assert report["protocol"].items() >= {"name": name, "window": 7, "seed": 5, "inputs": 3, "size": 24}.items()
    assert (capture["split"], len({*capture["inputs"], *capture["targets"]})) == (name, 5)
    assert capture["interpolation"] or name == "sparse"


def test_without_flags_the_split_and_the_weights_own_settings_are_recorded(evaluate, tmp_path):
    report = evaluate()
    assert (report["protocol"]["name"], report["weights"]) == ("split", str(tmp_path / "w.safetensors"))
    assert report["network"] == asdict(tiny_network().config)
    assert report["notes"] == report["warnings"] == []


@pytest.mark.parametrize(
    ("trained", "flags", "expected"),
    [
        ({}, "--chunk-views 3", {"chunk_views": 3}),
        ({}, "--no-elastic", OFF),
        ({}, "--importance mas --anchor global", {"elastic": ElasticConfig(importance="mas", anchor="global")}),
        (
            {},
            "--strength 9 --importance-decay 0.1 --anchor-decay 0.8",
            {"elastic": ElasticConfig(strength=9, importance_decay=0.1, anchor_decay=0.8)},
        ),
        ({}, "--elastic-state shared", SHARED),
        (OFF, "--elastic", {}),
        (OFF, "--importance ewc", {"elastic": ElasticConfig(importance="ewc")}),
        (SHARED, "--importance accumulated", {"elastic": ElasticConfig(importance="accumulated")}),
        (SHARED, "--no-elastic", {"elastic": ElasticConfig(enabled=False, state="shared")}),
        ({"causal": True}, "--chunk-views 3", {"causal": True, "chunk_views": 3}),
        ({"causal": True}, "--chunk-views 0", {"chunk_views": 0}),
        ({"causal": True, "elastic": ElasticConfig(enabled=False, state="shared")}, "--elastic", {"causal": True}),
    ],
)
def test_flags_give_the_scores_of_weights_with_those_settings(trained, flags, expected, evaluate):
    overridden = evaluate(flags, **trained)
    native = evaluate(**expected)
    assert overridden["network"] == native["network"]
    assert overridden["model"] == native["model"] != evaluate(**trained)["model"]


def test_one_chunk_of_causal_weights_is_a_chunk_that_holds_all_views(evaluate):
    all_views = evaluate("--chunk-views 100", causal=True)
    assert evaluate("--chunk-views 0", causal=True)["model"] == pytest.approx(all_views["model"], abs=1e-4)


def test_the_table_names_the_settings_and_warns_of_flags_without_effect(command, evaluate):
    outcome = command("--protocol continuous --importance accumulated --anchor global")
    assert "ran with --chunk-views 2 --importance accumulated --elastic-state per-block\n" in outcome.out
    assert "unbroken stretch" in outcome.out
    assert "--anchor has no effect with the accumulated importance" in outcome.err
    warnings = evaluate("--anchor streaming --anchor-decay 0.9")["warnings"]
    assert warnings == ["--anchor-decay has no effect with the streaming anchor."]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--seed 0", "random views of --protocol"),
        ("--protocol sparse --inputs 129", "window of 136 frames is too short"),
        ("--protocol sparse --window -1", "window must be"),
        ("--protocol sparse --inputs 8", "has 8 frames, too few"),
        ("--protocol continuous --inputs 1", "an input at each end"),
        ("--chunk-views -1", "chunk_views must be"),
        ("--anchor-decay 2", "between 0 and 1"),
        ("--no-elastic --strength 1", "Leave out either that or --strength"),
        ("--elastic-state shared", "Causal weights have no shared"),
        ("--importance accumulated --elastic-state shared", "per-block"),
    ],
)
def test_bad_flags_exit_2_with_the_cause(flags, cause, command):
    outcome = command(flags, causal=True)
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")
@pytest.mark.usefixtures("no_vgg16")
def test_the_loops_of_the_manual_run(run, weights, tmp_path, monkeypatch):
    """Bash expands the loops into a list of commands, which then run in this process."""
    monkeypatch.chdir(tmp_path)
    captures.manifest(captures.generate(136, (16, 16)), tmp_path / "CAPTURES/a")
    shutil.copy(weights, "RUN")
    page = (ROOT / "docs/recipes/ablation.md").read_text("utf-8")
    loops = re.findall(r"^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    subprocess.run(["bash", "-ec", "\n".join(['trifocal() { echo "${@:2}" >> commands; }', *loops])], check=True)
    reports = [json.loads(run(main, *line.split()).out) for line in (tmp_path / "commands").read_text().splitlines()]
    table, figure = reports[:8], reports[8:]
    assert len({json.dumps(report["network"]) for report in table}) == 8
    assert len({tuple(report["captures"][0]["targets"]) for report in table}) == 1
    assert [len(report["captures"][0]["inputs"]) for report in figure] == [8, 16, 32, 64, 128] * 2
