"""No code assumes the CPU: every job runs on a simulated accelerator, and gives what it gives on the CPU."""

import json

import numpy as np
import pytest
import torch

from tests import captures, other_device
from tests.processes import SMOKE, metrics, succeed
from tests.rppg.conftest import frame_times_s, patch, write_video
from vision.io.images import read_image

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]

ELSEWHERE = {"before": other_device.install}
TRAININGS = SMOKE | {
    "lvsm": (*SMOKE["fsm"], "--model.network.decoder=lvsm", "--model.network.elastic.state=shared"),
    "lrm": ("fsm", "--preset=lrm", "--preset=smoke", "--model.distance_steps=1"),
    "unfrozen": (*SMOKE["distill"], "--data.image_encoder.frozen=false", "--data.generated_images=40"),
    "baselines": (*SMOKE["distill"], "--preset=baselines"),
    "mdm-plus": (*SMOKE["mdm-plus"], "--model.plus.views=[tiny]"),
}


@pytest.mark.parametrize("name", TRAININGS)
def test_training_and_resuming(name, tmp_path):
    command = (*TRAININGS[name], f"--trainer.accelerator={other_device.NAME}", "--out", tmp_path, "--resume")
    for steps in (1, 2):
        succeed(*command, f"--trainer.max_steps={steps}", environment={"TRIFOCAL_CACHE": str(tmp_path)}, **ELSEWHERE)
    assert (metrics(tmp_path)["global_step"], metrics(tmp_path)["skipped_steps"]) == (2, 0)
    if command[0] == "distill":
        succeed("evaluate", tmp_path, "--device", other_device.NAME, main="distill.__main__:main", **ELSEWHERE)


@pytest.mark.parametrize("flags", [(), ("--gaussians", "--steps=30")])
def test_reconstructing_and_rendering(flags, tmp_path):
    capture, pictures = captures.manifest(captures.generate(5, (24, 32), moving=True), tmp_path / "a", range(5)), []
    for device, options in (("cpu", {}), (other_device.NAME, ELSEWHERE)):
        scene, frames, options = (
            tmp_path / device,
            tmp_path / f"{device}-frames",
            options | {"main": "fsm.__main__:main"},
        )
        succeed("reconstruct", capture, *flags, "--out", scene, "--device", device, **options)
        succeed("render", scene, "--frames=1", "--out", frames, "--device", device, **options)
        pictures.append(read_image(frames / "00000.png").astype(float))
    succeed("evaluate", capture, "--device", device, **options)
    assert np.abs(pictures[0] - pictures[1]).mean() < 0.1 * pictures[0].std()


def mix(arguments):
    there = torch.ones(2, device=other_device.NAME)
    for mistake in (lambda: there + torch.ones(2), lambda: torch.ones(2)[there.long()], there.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


def test_the_simulation_notices_the_usual_mistakes():
    succeed(main=f"{__name__}:mix", **ELSEWHERE)


def test_measuring(tmp_path):
    video = write_video(tmp_path / "a.mkv", patch(times_s := frame_times_s(5)), times_s)
    command, main = ("measure", video, "--region=full", "--method=canonicalphys", "--json"), "rppg.__main__:main"
    here, there = (
        json.loads(succeed(*command, "--device", device, main=main, **options).splitlines()[-1])
        for device, options in (("cpu", {}), (other_device.NAME, ELSEWHERE))
    )
    assert there["snr_db"] == pytest.approx(here["snr_db"], abs=0.01)
