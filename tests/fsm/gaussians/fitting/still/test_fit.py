"""The still fit, on a ball before a wall whose images and depths are known, with no network and no scene."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from fsm.gaussians.fitting import checkpoint
from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.still import fit
from fsm.gaussians.fitting.still.corrections import ViewCorrections
from fsm.gaussians.fitting.still.fit import StillCapture, StillFit, fit_still
from fsm.gaussians.fitting.still.optimizer import AutogradOptimizer
from fsm.gaussians.fitting.still.schedule import Schedule
from fsm.gaussians.rasterizer import Pinhole
from tests.fsm.gaussians.toy_world import ball, camera, render, training_view, wall

CPU = torch.device("cpu")
CAMERAS = [camera([x, y, -3], 0) for x in (-0.6, -0.2, 0.2, 0.6) for y in (-0.4, 0, 0.4)]
NOVEL = camera([0, 0.2, -3], 0)
WORLD = ball(0, 0), wall()


def filmed(*parts, background=0.0):
    images, depths = zip(*(render(view, *parts, background=background) for view in CAMERAS), strict=True)
    return StillCapture(list(map(training_view, CAMERAS, images)), depths.__getitem__)


def psnr(model):
    return float(-10 * (model.render(NOVEL)[0] - render(NOVEL, *WORLD)[0]).square().mean().log10())


def test_the_fit_improves_a_novel_view_and_grows_to_its_budget():
    start, fitted = (fit_still(filmed(*WORLD), Schedule(steps, 3000, degree=3), CPU) for steps in (1, 200))
    assert psnr(fitted) > psnr(start) + 12
    assert 2500 < len(fitted.parameters) <= 3000
    assert fitted.parameters.harmonics[:, 15].any()


def test_the_optimizer_of_a_gpu_fits_as_well(monkeypatch):
    fast = fit_still(filmed(*WORLD), Schedule(60, 2000), CPU)
    monkeypatch.setattr(fit, "SimdOptimizer", AutogradOptimizer)
    assert psnr(fit_still(filmed(*WORLD), Schedule(60, 2000), CPU)) == pytest.approx(psnr(fast), abs=0.5)


def test_a_white_cut_out_is_opaque_and_nothing_is_around_it():
    white_ball = replace(WORLD[0], harmonics=torch.full_like(WORLD[0].harmonics, 0.5 / 0.2821))
    capture = filmed(white_ball)  # On black, its image is its alpha.
    views = [view._replace(image=torch.ones(3, 48, 64).clone, alpha=view.image()[0].clone) for view in capture.views]
    fitted = fit_still(StillCapture(views, capture.depth_of, background=torch.ones(3)), Schedule(150, 1000), CPU)
    assert (fitted.render(NOVEL, (0, 0, 0))[0] - render(NOVEL, white_ball)[0]).abs().mean() < 0.005


@pytest.mark.parametrize(("turn_rad", "log_gain"), [(0.02, 0), (0, 0.15), (0, 0)])
def test_views_are_corrected_in_what_is_wrong_with_them_and_in_nothing_else(turn_rad, log_gain, monkeypatch):
    rng = np.random.default_rng(0)
    capture = filmed(*WORLD)
    turns = Rotation.from_rotvec(rng.normal(0, turn_rad, (len(CAMERAS), 3)))
    gains = np.exp(rng.normal(0, log_gain, len(CAMERAS)))
    for index, (view, turn) in enumerate(zip(capture.views, turns.as_matrix(), strict=True)):
        pose = view.camera.world_from_camera.clone()
        pose[:3, :3] = torch.from_numpy(turn) @ pose[:3, :3]
        capture.views[index] = training_view(view.camera._replace(world_from_camera=pose), gains[index] * view.image())
    made = []
    monkeypatch.setattr(fit, "ViewCorrections", lambda *a, **k: made.append(ViewCorrections(*a, **k)) or made[-1])
    fit_still(capture, Schedule(400, 3000), CPU)

    level = Pinhole(torch.eye(4), torch.ones(4), (1, 1), 0)
    views = range(len(CAMERAS))
    learnt = Rotation.from_matrix(np.stack([made[0].turned(view, level).world_from_camera[:3, :3] for view in views]))
    assert (learnt * turns).magnitude().mean() <= 0.75 * turns.magnitude().mean()
    assert np.log(gains * [made[0].gain(view).mean().item() for view in views]).std() <= 0.5 * np.log(gains).std()


def test_a_killed_fit_goes_on_to_the_same_gaussians(tmp_path, monkeypatch):
    capture, schedule, file = filmed(*WORLD), Schedule(60, 2000), tmp_path / "fits/a.pt"
    unbroken = fit_still(capture, schedule, CPU)
    monkeypatch.setattr(checkpoint, "INTERVAL_S", 0)
    step = StillFit.step
    taken = []

    def step_until_killed(self, optimizer, number):
        taken.append(number)
        if len(taken) == 20:
            raise KeyboardInterrupt
        step(self, optimizer, number)

    monkeypatch.setattr(StillFit, "step", step_until_killed)
    with pytest.raises(KeyboardInterrupt):
        fit_still(capture, schedule, CPU, Checkpoint(file))
    resumed = fit_still(capture, schedule, CPU, Checkpoint(file))
    assert taken[20:] == list(range(18, 60))
    assert all(map(torch.equal, resumed.parameters.tensors.values(), unbroken.parameters.tensors.values()))
    file.write_bytes(file.read_bytes()[:-100] + bytes(range(100)))
    assert Checkpoint(file).keep("table", lambda: "anew") == "anew"


def test_a_cache_that_cannot_be_written_does_not_end_the_fit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checkpoint, "INTERVAL_S", 0)
    (tmp_path / "file").touch()
    assert len(fit_still(filmed(*WORLD), Schedule(4, 500), CPU, Checkpoint(tmp_path / "file/a")).parameters)
    assert caplog.text.count("cannot be resumed") == 1
