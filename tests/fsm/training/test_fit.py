"""`python -m vision.fit fsm`, from the flags to the run folder."""

import csv
import json
import re
import signal

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from torch.utils.data import default_collate

from fsm.evaluation.metrics import psnr
from fsm.model.weights import load_weights
from fsm.training import FsmModule, ViewSampling, scene_data
from tests import captures
from vision.data.captures.discovery import load_capture
from vision.data.splits import split_views
from vision.fit import main
from vision.training import launch
from vision.training.cli import TaskCLI
from vision.training.report import read_curves
from vision.training.runs import RunFolder
from vision.training.tasks import TASKS, preset_file, preset_names

SMOKE = ("fsm", "--preset", "smoke")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = RunFolder(tmp_path_factory.mktemp("runs") / "<a & b>")
    assert main([*SMOKE, "--out", str(run.path)]) == 0
    return run


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    """Plotting takes longer than the training in these tests."""
    monkeypatch.setattr(launch, "write_report", lambda *_: None)


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(load_file(first.weights), load_file(second.weights), rtol=0, atol=tolerance)


def resolve(*presets):
    return TaskCLI("fsm", TASKS["fsm"], [preset_file("fsm", name) for name in ("default", *presets)], [])


def test_run_folder_is_complete(unbroken):
    config = yaml.safe_load(unbroken.config.read_text())
    metrics = json.loads(unbroken.metrics.read_text())
    assert (config["seed_everything"], config["versions"]["torch"]) == (0, torch.__version__.split("+")[0])
    assert metrics["global_step"] == torch.load(unbroken.checkpoint, weights_only=True)["global_step"] == 8
    assert len({metrics[f"val/psnr{ending}"] for ending in ("", "_baseline", "_baseline_plain_sweep")}) == 3
    assert list(unbroken.logs.glob("tensorboard/events.*"))
    assert sorted(path.name for path in unbroken.pictures.iterdir()) == ["step_0000004.png", "step_0000008.png"]
    assert list(read_curves(unbroken)["val/psnr"]) == [4, 8]


def test_report_is_self_contained_and_keeps_names_as_text(unbroken):
    report = unbroken.report.read_text()
    assert [source[:22] for source in re.findall(r'(?:src|href)="([^"]*)', report)] == ["data:image/png;base64,"] * 3
    assert "&lt;a &amp; b&gt;" in report
    assert "<a & b>" not in report


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(("stop", "step"), [(signal.SIGINT, 4), (signal.SIGTERM, 5)])
def test_a_signal_saves_and_resume_is_exact(stop, step, unbroken, run, tmp_path, monkeypatch):
    training_step = FsmModule.training_step

    def signalled(module, *arguments):
        if module.global_step == step - 1:
            signal.raise_signal(stop)
        return training_step(module, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(FsmModule, "training_step", signalled)
        assert run(main, *SMOKE).status == 128 + stop
    resumed = RunFolder(tmp_path / "runs/fsm")
    assert not resumed.metrics.exists()
    assert f"at step {step}" in run(main, "fsm", "--resume").err
    assert_same_weights(resumed, unbroken)
    assert read_curves(resumed)["train/loss"] == read_curves(unbroken)["train/loss"]


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_resume_takes_a_new_rate_and_length_but_no_new_architecture(run, tmp_path):
    folder = RunFolder(tmp_path / "run")
    assert run(main, *SMOKE, "--out", "run", "--trainer.max_steps", 2).status == 0
    before = load_file(folder.weights)
    assert "model.network.width" in run(main, "fsm", "--out", "run", "--resume", "--model.network.width", 32).err
    assert run(main, "fsm", "--out", "run", "--resume", "--trainer.max_steps", 5, "--model.optimizer.lr", 0).status == 0
    assert run(main, "fsm", "--out", "run", "--resume").status == 0
    assert json.loads(folder.metrics.read_text())["global_step"] == 5
    torch.testing.assert_close(load_file(folder.weights), before, rtol=0, atol=0)
    folder.checkpoint.write_bytes(folder.checkpoint.read_bytes()[:5000])
    assert "last.ckpt is damaged" in run(main, "fsm", "--out", "run", "--resume").err


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_run_is_overwritten_only_on_request(run, tmp_path):
    brief = (*SMOKE, "--trainer.max_steps", 1)
    assert [run(main, *brief).status for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["fsm", "fsm-2"]
    (tmp_path / "runs/fsm/notes.txt").write_text("mine")
    assert "--resume" in run(main, *brief, "--out", "runs/fsm").err
    assert run(main, *brief, "--out", "runs/fsm", "--overwrite").status == 0
    assert (tmp_path / "runs/fsm/notes.txt").exists()
    (tmp_path / "other/pictures").mkdir(parents=True)
    assert run(main, *brief, "--out", "other", "--overwrite").status == 2


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_saved_config_repeats_the_run_and_own_callbacks_keep_checkpoints(unbroken, run, tmp_path):
    outcome = run(
        main, "fsm", "--config", unbroken.config, "--out", "again", "--trainer.callbacks", "[{class_path: Timer}]"
    )
    assert "Copy the nearest view" in outcome.out
    assert RunFolder(tmp_path / "again").checkpoint.exists()
    assert_same_weights(RunFolder(tmp_path / "again"), unbroken)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_streaming_fine_tunes_on_a_capture(unbroken, run, truth, tmp_path):
    captures.video_manifest(truth, tmp_path / "clip")
    flags = ("--preset=streaming", "--data.path=clip", "--model.weights", unbroken.path, "--model.optimizer.lr=1e-5")
    assert run(main, *SMOKE, *flags, "--out", "run").status == 0
    assert load_weights("run").config.causal
    assert_same_weights(RunFolder(tmp_path / "run"), unbroken, tolerance=1e-3)
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]["path"] == str(tmp_path / "clip")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--preset papre", "Choose from"),
        ("--model.network.widht 8", "Did you mean model.network.width?"),
        ("--max_steps 8", "Did you mean trainer.max_steps?"),
        ("--config typo.yaml", "typo.yaml.*Did you mean trainer.max_steps?"),
        ("--config broken.yaml", "not valid YAML"),
        ("--config newer.yaml", "Upgrade"),
        ("--model.network.width 7", "multiple of"),
        ("--model.network.decoder lvms", "Did you mean lvsm?"),
        ("--trainer.max_steps many", "max_steps"),
        ("--trainer.accelerator abacus", "abacus"),
        ("--data.path nowhere", "nowhere does not exist"),
        ("--resume", "no run under runs/"),
    ],
)
def test_bad_settings_exit_2_and_leave_no_run(flags, cause, run, tmp_path):
    for name, text in (("typo", "trainer: {max_step: 3}"), ("broken", "a: ["), ("newer", "format_version: 99")):
        (tmp_path / f"{name}.yaml").write_text(text)
    outcome = run(main, *SMOKE, *flags.split())
    assert outcome.status == 2
    assert re.search(cause, outcome.err)
    assert not list(tmp_path.glob("runs/*"))


def test_data_path_chooses_the_preset_for_real_data(capsys):
    with pytest.raises(SystemExit):
        main(["fsm", "--data.path=somewhere", "--print_config"])
    expected = yaml.safe_load(preset_file("fsm", "capture").read_text())["trainer"]["max_steps"]
    assert yaml.safe_load(capsys.readouterr().out)["trainer"]["max_steps"] == expected


@pytest.mark.slow
def test_every_preset_resolves():
    assert len({json.dumps(resolve(name).resolved()) for name in preset_names("fsm")}) >= len(preset_names("fsm")) - 1


def test_paper_preset_builds_the_published_model():
    cli = resolve("paper")
    with torch.device("meta"):
        cli.build()
    sizes = [parameter.numel() for parameter in cli.model.parameters()]
    assert (sum(sizes), len(sizes)) == (312_347_208, 412)


@pytest.mark.slow
@pytest.mark.usefixtures("random_vgg16")
def test_lpips_joins_the_loss_after_the_mse_only_steps(unbroken, monkeypatch):
    monkeypatch.setattr(FsmModule, "log", lambda *_, **__: None)
    config = load_weights(unbroken.path).config
    batch = default_collate([scene_data(config).train.draw(0, np.random.default_rng(0))])
    losses = []
    for weight, mse_only_steps in ((0, 0), (1e4, 1), (1e4, 0), (2e4, 0)):
        module = FsmModule(config, weights=unbroken.path, lpips_weight=weight, mse_only_steps=mse_only_steps)
        module.setup("fit")
        losses.append(module.training_step(batch, 0).item())
    assert losses[0] == losses[1] < losses[2]
    assert losses[3] - losses[0] == pytest.approx(2 * (losses[2] - losses[0]), rel=1e-3)
    assert all(name.startswith("network.") for name in module.state_dict())


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_trained_network_uses_its_memory(run):
    flags = ("--trainer.max_steps=300", "--trainer.val_check_interval=300", "--checkpoint_every_n_steps=300")
    assert (
        run(main, *SMOKE, *flags, "--model.network.decoder=lvsm", "--model.optimizer.lr=0.01", "--out=run").status == 0
    )
    network = load_weights("run")
    scenes = scene_data(network.config, views=ViewSampling(4, 2)).validation
    inputs, targets, *_ = default_collate([scenes.draw(0, np.random.default_rng(seed)) for seed in range(16)])
    own, other = (
        psnr(network(views, targets.cameras).images.flatten(0, 1), targets.images.flatten(0, 1)).mean().item()
        for views in (inputs, inputs._replace(images=inputs.images.roll(1, dims=0)))
    )
    assert own > other + 3


@pytest.mark.usefixtures("no_report")
def test_a_capture_fine_tunes_the_shipped_weights(run, truth, tmp_path):
    flags = ("--trainer.max_steps=2", "--trainer.accelerator=cpu", "--out=run")
    assert run(main, "fsm", "--data.path", captures.manifest(truth, tmp_path / "capture"), *flags).status == 0
    tuned = load_weights("run")
    shipped = load_weights(None)
    assert tuned.config == shipped.config
    changes = [(new - old).abs().max() for new, old in zip(tuned.parameters(), shipped.parameters(), strict=True)]
    assert 0 < max(changes) < 1e-3


@pytest.mark.slow
def test_a_finished_run_that_is_lengthened_numbers_its_steps_on(run, tmp_path, no_report):
    flags = (*SMOKE, "--out", "run", "--trainer.log_every_n_steps=1", "--checkpoint_every_n_steps=100")
    assert run(main, *flags, "--trainer.max_steps=2").status == 0
    assert run(main, *flags, "--trainer.max_steps=4", "--resume").status == 0
    with (tmp_path / "run/logs/csv/from_step_0000002/metrics.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file) if row["train/loss"]] == ["2", "3"]


def test_a_bad_validation_image_is_found_before_training(run, truth, tmp_path):
    capture = captures.manifest(truth, tmp_path / "capture")
    image = split_views(load_capture(capture).frames)[1][0].stored.path
    whole = image.read_bytes()
    image.write_bytes(whole[:200] + b"\xff" * 500 + whole[700:])  # Only decoding shows this.
    outcome = run(main, *SMOKE, "--data.path", capture, "--out", "run")
    assert (outcome.status, image.name in outcome.err, (tmp_path / "run").exists()) == (2, True, False)
