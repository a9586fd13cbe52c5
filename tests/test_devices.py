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
    assert metrics(tmp_path)["global_step"] == 2
    assert metrics(tmp_path)["skipped_steps"] == 0
    if command[0] == "distill":
        succeed("evaluate", tmp_path, "--device", other_device.NAME, main="distill.__main__:main", **ELSEWHERE)


@pytest.mark.parametrize("flags", [(), ("--gaussians", "--steps=30"), ("--keep-views=2",)])
def test_reconstructing_and_rendering(flags, tmp_path):
    capture = captures.manifest(captures.generate(5, (24, 32), moving=True), tmp_path / "a", range(5))
    renders = []
    for device, options in (("cpu", {}), (other_device.NAME, ELSEWHERE)):
        scene = tmp_path / device
        frames = tmp_path / f"{device}-frames"
        options = options | {"main": "fsm.__main__:main"}
        succeed("reconstruct", capture, *flags, "--out", scene, "--device", device, **options)
        succeed("render", scene, "--frames=1", "--out", frames, "--device", device, **options)
        renders.append(read_image(frames / "00000.png").astype(float))
    succeed("evaluate", capture, "--device", device, **options)
    assert np.abs(renders[0] - renders[1]).mean() < 0.1 * renders[0].std()


def mix_devices(arguments):
    on_device = torch.ones(2, device=other_device.NAME)
    for mistake in (lambda: on_device + torch.ones(2), lambda: torch.ones(2)[on_device.long()], on_device.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


def test_the_simulation_notices_the_usual_mistakes():
    succeed(main=f"{__name__}:mix_devices", **ELSEWHERE)


def test_measuring(tmp_path):
    times_s = frame_times_s(5)
    video = write_video(tmp_path / "a.mkv", patch(times_s), times_s)

    def snr_db(device, **options):
        command = ("measure", video, "--region=full", "--method=canonicalphys", "--json", "--device", device)
        printed = succeed(*command, main="rppg.__main__:main", **options)
        return json.loads(printed.splitlines()[-1])["snr_db"]

    assert snr_db(other_device.NAME, **ELSEWHERE) == pytest.approx(snr_db("cpu"), abs=0.01)
