"""Time a step of the Gaussian fit at 512 pixels, and a 720p frame of the network, beside the first release.

    python -m benchmarks.fsm_full_size CAPTURE

Both releases step the same Gaussians, which are first fitted to CAPTURE, on the same full-size images. The frames are
of a generated scene.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from benchmarks.fsm_reconstruct import ROOT, find_checkout
from benchmarks.measuring import machine, run_process
from benchmarks.showcase import HD, write_statues
from fsm.gaussians.fitting.still.fit import fit_still
from fsm.gaussians.fitting.still.table import gaussians_in, new_table
from fsm.gaussians.fitting.still.upkeep import sort_in_space
from fsm.model.weights import load_weights
from fsm.scene.encoding import encode_frames, most_common_size
from fsm.scene.quality import QUALITIES
from fsm.scene.still_capture import still_capture, training_views
from vision.data.captures.discovery import load_capture
from vision.geometry.cameras import limit_long_side

FIRST_RELEASE = "dba6405"
_TURNS = 3
# Each script defines `work(number)`. It runs in a checkout's folder, with the allocator set up as commands have it.
_TIMER = """
import ctypes, sys, time, torch
for option in (-1, -3):
    ctypes.CDLL(None).mallopt(option, 2**30)
{}
for number in range({warm_up} + 30):
    if number == {warm_up}:
        start = time.perf_counter()
    work(number)
print((time.perf_counter() - start) / 30)
"""
_FRAME = """
import fsm
scene = fsm.reconstruct(sys.argv[1], size=1280)
first = scene.cameras[0]
cameras = [fsm.Camera(each.world_from_camera, first.intrinsics_px, first.size_hw) for each in scene.camera_path()]
work = lambda number: scene.render(cameras[number])
"""
_FIRST_STEP = """
from fsm.gaussians.fitting import descent
from fsm.gaussians.raster.records import Pinhole
tensors, pinholes, images = torch.load(sys.argv[1])
optimizer = descent._Adam(descent.Splats(**tensors))
strain = descent.Strain(optimizer.splats)
def work(number):
    pinhole, splats = Pinhole(*pinholes[number % len(images)]), optimizer.splats
    centre = pinhole.world_from_camera[:3, 3]
    descent._loss(descent.rasterize(splats.seen(0, centre), pinhole).colour, images[number % len(images)]).backward()
    strain.add(splats, centre)
    optimizer.step(0.03)
"""
_OUR_STEP = """
from fsm.gaussians.fitting.still import fit
from fsm.gaussians.model import View
from fsm.gaussians.parameters import GaussianParameters
tensors, pinholes, images = torch.load(sys.argv[1])
views = [fit.TrainingView(View(*each[:3], 0), image.clone) for each, image in zip(pinholes, images)]
placement = fit.Placement((0, 0, 0), 1, pinholes[0][3])
still = fit.StillFit(fit.StillCapture(views, None), fit.Schedule(1000, 0), placement, torch.device("cpu"))
still.corrections.end_trial()
optimizer = fit.SimdOptimizer(fit.new_table(GaussianParameters(**tensors)))
work = lambda number: still.step(optimizer, 900 + number)
"""


@torch.no_grad()
def write_step_inputs(capture: Path, file: Path) -> int:
    """Fit Gaussians at 512 pixels, store them with some of the views, and return their number."""
    frames = load_capture(capture).frames
    size_hw = limit_long_side(most_common_size(frames), 512)
    state, _ = encode_frames(load_weights(None), frames, size_hw, dynamic=False)
    views = training_views(state)
    schedule = replace(QUALITIES["draft"].schedule(size_hw), steps=400)
    model = fit_still(still_capture(state, views, schedule), schedule, torch.device("cpu"))
    gaussians = gaussians_in(sort_in_space(new_table(model.parameters))).map(torch.Tensor.contiguous)
    views = views[:: 1 + len(views) // 10]
    pinholes = [tuple(model.placement.pinhole(view.camera)) for view in views]
    torch.save((gaussians.tensors, pinholes, [view.image() for view in views]), file)
    return len(gaussians)


def compare(name: str, jobs: list[tuple[Path, str]], argument: Path, warm_up: int) -> None:
    """Run the first release's script and ours in turns, and print a row of their times."""

    def seconds(checkout: Path, script: str) -> float:
        timed = _TIMER.format(script, warm_up=warm_up)
        return float(run_process("env", "-C", checkout, sys.executable, "-c", timed, argument).output)

    turns = [[seconds(*job) for job in jobs] for _ in range(_TURNS)]
    theirs, ours = (1000 * median(times) for times in zip(*turns, strict=True))
    ratios = sorted(first / second for first, second in turns)
    print(f"| {name} | {theirs:.0f} ms | {ours:.0f} ms | {median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path)
    options = parser.parse_args()
    print(f"{machine()}\n| Work | {FIRST_RELEASE} | This checkout | Times as fast |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        first = find_checkout(FIRST_RELEASE, scratch / "checkout")
        count = write_step_inputs(options.capture, scratch / "step.pt")
        compare(f"A step of {count} Gaussians", [(first, _FIRST_STEP), (ROOT, _OUR_STEP)], scratch / "step.pt", 20)
        write_statues(scratch / "capture", HD, views=16)
        compare("A 720p frame", [(first, _FRAME), (ROOT, _FRAME)], scratch / "capture", 1)


if __name__ == "__main__":
    main()
