"""Two CPU processes over loopback, started in each way that a cluster starts them."""

import os
import shutil
import signal
import subprocess
import sys
from functools import cache, partial

import pytest
import torch
from pytorch_lightning import Trainer
from torch.distributed.tensor import DTensor

from fsm.model.weights import load_weights
from fsm.training import FsmModule, NetworkConfig, ViewSampling, scene_data
from tests.fsm.conftest import TINY
from tests.processes import (
    LOOPBACK,
    SMOKE,
    TIMEOUT_S,
    Job,
    free_port,
    install_trifocal,
    metrics,
    succeed,
    trained_values,
    two_nodes,
)
from vision.core.process import exit_with_parent
from vision.fit import main
from vision.training.cli import TaskCLI
from vision.training.optimization import GuardedSchedule
from vision.training.report import read_curves
from vision.training.runs import RunFolder
from vision.training.sampling import TrainingDraws
from vision.training.tasks import TASKS, preset_file

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]

AS_THE_PAPER = ("--model.muon=false", "--model.activation_checkpointing=true", "--model.network.elastic.state=shared")
COMMANDS = SMOKE | {
    "distill": (*SMOKE["distill"], "--data.validation_students=3", "--model.update.pairs_per_step=5"),
    "rppg": (*SMOKE["rppg"], "--model.optimizer.lr=4e-4"),  # Large steps on half a second of video amplify rounding.
    "lvsm": (*SMOKE["fsm"], *AS_THE_PAPER, "--model.network.decoder=lvsm", "--model.optimizer.clip_norm=0.01"),
}
HALF_BATCHES = {"fsm": 1, "lvsm": 1, "rppg": 1, "distill": 8, "mdm-plus": 8}


def half_batch(name):
    return *COMMANDS[name], f"--data.batch_size={HALF_BATCHES[name]}"


@pytest.fixture(scope="module")
def one_process(tmp_path_factory):
    """Train once in one process with the whole batch, and return the run folder."""

    @cache
    def run(name):
        folder = tmp_path_factory.mktemp(name)
        succeed(*COMMANDS[name], f"--data.batch_size={2 * HALF_BATCHES[name]}", "--out", folder)
        return folder

    return run


def assert_matches(folder, expected_folder):
    actual = RunFolder(folder)
    expected = RunFolder(expected_folder)
    # Adam turns rounding into whole steps where a gradient is zero, so single weights cannot be compared.
    last_steps = (trained_values(expected.checkpoint) - trained_values(expected.previous_checkpoint)).norm()
    assert (trained_values(actual.checkpoint) - trained_values(expected.checkpoint)).norm() < 0.3 * last_steps
    curves = read_curves(actual)
    expected_curves = read_curves(expected)
    for name, curve in expected_curves.items():
        assert curves[name] == pytest.approx(curve, rel=0.02, abs=1e-3), name
    assert curves["train/loss"][1] == pytest.approx(expected_curves["train/loss"][1], rel=1e-5)
    baselines = {name: score for name, score in metrics(expected_folder).items() if "baseline" in name}
    assert {name: metrics(folder)[name] for name in baselines} == pytest.approx(baselines)


def watch(folder):
    """Print the numbers of the samples that are drawn, and the files that are opened for writing in `folder`."""
    draw = TrainingDraws.__getitem__

    def print_and_draw(self, number):
        print(f"\ndrew {number}", flush=True)
        return draw(self, number)

    TrainingDraws.__getitem__ = print_and_draw

    def audit(event, details):
        if event == "open" and str(details[0]).startswith(str(folder)) and details[2] & (os.O_WRONLY | os.O_RDWR):
            print("\nwrote", flush=True)

    sys.addaudithook(audit)


def sample_numbers(text):
    return {int(line.split()[1]) for line in text.splitlines() if line.startswith("drew ")}


@pytest.mark.parametrize("name", SMOKE)
def test_two_nodes_see_different_data_and_match_one_process_and_one_writes(name, one_process, tmp_path):
    jobs = two_nodes(*half_batch(name), "--out", tmp_path, before=[partial(watch, tmp_path)] * 2)
    first, second = (job.wait() for job in jobs)
    assert (first.status, second.status) == (0, 0), first.text + second.text
    assert sample_numbers(first.text).isdisjoint(sample_numbers(second.text))
    sample_count = 2 * HALF_BATCHES[name] * metrics(tmp_path)["global_step"]
    assert sample_numbers(first.text) | sample_numbers(second.text) >= set(range(sample_count))
    assert "\nwrote" in first.text
    assert "\nwrote" not in second.text
    assert_matches(tmp_path, one_process(name))


def srun(*arguments, **options):
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "bash", "SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": free_port()}
    job |= {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2"}
    ranks = ({"SLURM_PROCID": node, "SLURM_NODEID": node, "SLURM_LOCALID": "0"} for node in "01")
    processes = [Job(*arguments, environment=job | rank, **options) for rank in ranks]
    return [process.wait() for process in processes]


def stop_at(step, expect_shards=False):
    before_step = GuardedSchedule.on_before_optimizer_step

    def hook(self, trainer, module, optimizer):
        for weights in module.parameters() if expect_shards else ():
            assert isinstance(weights.grad, DTensor)
            assert len(weights.grad.to_local()) <= (len(weights) + 1) // 2
        if trainer.global_step == step - 1 and trainer.global_rank == trainer.world_size - 1:
            signal.raise_signal(signal.SIGTERM)
        before_step(self, trainer, module, optimizer)

    GuardedSchedule.on_before_optimizer_step = hook


def test_a_run_passes_between_one_process_and_a_sharded_slurm_job_that_stops_and_resumes(one_process, tmp_path):
    command = (*half_batch("lvsm"), "--trainer.strategy=fsdp2", "--out", tmp_path, "--resume")
    one_rank = ("--trainer.strategy=auto", "--trainer.num_nodes=1", "--data.batch_size=2")
    assert Job(*command, *one_rank, before=partial(stop_at, 1)).wait().status == 143
    for step in (2, 5):
        results = srun(*command, before=partial(stop_at, step, expect_shards=True))
        assert [status for status, _ in results] == [143, 143], results[0].text
        assert f"Stopped at step {step}" in results[0].text
    saved = torch.load(RunFolder(tmp_path).checkpoint)["state_dict"]
    torch.testing.assert_close(load_weights(tmp_path).state_dict(prefix="network."), saved, rtol=0, atol=0)
    assert "--trainer.num_nodes 1" in Job("fsm", "--out", tmp_path, "--resume").wait().text
    assert "global batch" not in succeed(*command, *one_rank)
    assert_matches(tmp_path, one_process("lvsm"))


@pytest.mark.parametrize("strategy", ["ddp", "fsdp2"])
def test_the_lrm_decoder_trains_on_two_ranks_in_bfloat16_across_its_warm_up(strategy, tmp_path):
    flags = ("--preset=lrm", *half_batch("lvsm"), "--model.network.decoder=lrm", "--model.distance_steps=1")
    flags = ("fsm", *(flag for flag in flags if flag != "fsm"), "--trainer.precision=bf16-mixed", "--out", tmp_path)
    results = srun(*flags, f"--trainer.strategy={strategy}", "--trainer.max_steps=3")
    assert [status for status, _ in results] == [0, 0], results[0].text
    assert (metrics(tmp_path)["global_step"], metrics(tmp_path)["skipped_steps"]) == (3, 0)


def launch(*command, environment=None, **options):
    environment = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"} | (environment or {})
    return subprocess.Popen([sys.executable, "-m", *command], env=environment, **options)


def test_lightning_starts_the_ranks_into_one_new_folder_even_within_one_slurm_task(one_process, tmp_path):
    task = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_JOB_NAME": "fit"}
    with launch("vision.fit", *half_batch("fsm"), "--trainer.devices=2", cwd=tmp_path, environment=task) as process:
        assert process.wait(TIMEOUT_S) == 0
    (folder,) = (tmp_path / "runs").iterdir()
    assert_matches(folder, one_process("fsm"))


def test_the_trifocal_command_starts_its_ranks(one_process, tmp_path):
    command = [*install_trifocal(tmp_path), "fit", *half_batch("fsm"), "--trainer.devices=2", "--out=run"]
    environment = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert result.returncode == 0, result.stderr
    assert "2 ranks share each batch" in result.stderr
    assert_matches(tmp_path / "run", one_process("fsm"))


def wait_for_ever(arguments):
    exit_with_parent(int(arguments[0]))
    signal.pause()


def test_a_rank_whose_parent_is_gone_ends():
    assert Job(os.getpid(), main=f"{__name__}:wait_for_ever").wait().status == 1


def test_resuming_with_another_global_batch_warns(one_process, tmp_path):
    folder = shutil.copytree(one_process("distill"), tmp_path / "run")
    assert "was 16 and is now 8" in succeed(*half_batch("distill"), "--out", folder, "--resume")


def test_torchrun_needs_no_flags_for_the_trainer(one_process, tmp_path):
    torchrun = (
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    )
    with launch(*torchrun, "-m", "vision.fit", *half_batch("distill"), f"--out={tmp_path}") as process:
        assert process.wait(TIMEOUT_S) == 0
    assert_matches(tmp_path, one_process("distill"))


@pytest.mark.parametrize(
    ("flags", "ranks", "cause"),
    [
        (["--trainer.num_nodes=2"], 0, "Name the run folder"),
        ([], 2, "Name the run folder"),
        (["--out=run", "--trainer.devices=1"], 2, "2 processes were started"),
        (["--out=run", "--trainer.devices=2", "--trainer.strategy=ddp_spawn"], 0, "auto, ddp or fsdp2"),
    ],
)
def test_ranks_that_would_not_work_together_are_refused(flags, ranks, cause, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", str(ranks))
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "1")
    status, _, err = run(main, *SMOKE["fsm"], *flags)
    assert status == 2
    assert cause in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "cause"), [("fsm", "Muon needs whole matrices"), ("rppg", "Only FSM")])
def test_what_cannot_be_sharded_says_so(name, cause, tmp_path):
    status, text = Job(*SMOKE[name], "--trainer.strategy=fsdp2", "--out", tmp_path).wait()
    assert status == 2, text
    assert cause in text


@pytest.mark.parametrize("task", TASKS)
def test_the_paper_presets_are_set_for_a_cluster(task):
    settings = TaskCLI(task, TASKS[task], [preset_file(task, name) for name in ("default", "paper")], []).config
    assert settings.trainer.precision == (32 if task == "rppg" else "bf16-mixed")  # As each paper trains
    assert settings.model.chunk_size if task == "distill" else settings.model.activation_checkpointing
    assert (settings.trainer.strategy == "fsdp2") == (task == "fsm")


def own_trainer(arguments):
    accelerator, out = arguments
    network = NetworkConfig(**TINY)
    quiet = {"logger": False, "enable_checkpointing": False}
    module = FsmModule(network, activation_checkpointing=True)
    trainer = Trainer(
        accelerator=accelerator, devices=1, strategy="fsdp2", precision="bf16-mixed", max_steps=2, **quiet
    )
    data = scene_data(network, views=ViewSampling(4, 2), validation_samples=1, batch_size=1)
    trainer.validate(module, datamodule=data)
    trainer.fit(module, datamodule=data)
    module.export(out)
    return int(not trainer.callback_metrics["train/gradient_norm"] > 0)


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_trainer_of_ones_own_can_shard(accelerator, tmp_path):
    succeed(accelerator, tmp_path / "a.safetensors", main=f"{__name__}:own_trainer")
    assert load_weights(tmp_path / "a.safetensors").config == NetworkConfig(**TINY)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "flags",
    [
        ("fsm", "--model.lpips_weight=0", "--data.batch_size=1", "--data.validation_samples=1"),
        ("rppg", "--data.validation_samples=1"),
        ("distill", "--data.image_encoder.name=tiny", "--data.text_encoder.name=tiny", "--data.generated_images=400"),
    ],
)
def test_the_paper_presets_take_steps_on_all_gpus(flags, tmp_path):
    small = ("--model.experts={count: 1, epochs: 2}", "--model.students.epochs=2") * (flags[0] == "distill")
    common = ("--preset=paper", "--trainer.devices=auto", "--trainer.max_steps=2", f"--out={tmp_path}")
    subprocess.run([sys.executable, "-m", "vision.fit", *flags, *small, *common], check=True)
    assert (metrics(tmp_path)["global_step"], metrics(tmp_path)["skipped_steps"]) == (2, 0)
