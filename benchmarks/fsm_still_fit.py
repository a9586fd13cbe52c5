"""What the fit of a still scene gives for its time, and what each of its parts is worth.

    python -m benchmarks.fsm_still_fit curve --out FILE.svg
    python -m benchmarks.fsm_still_fit parts CAPTURE ...

`curve` runs `fsm reconstruct` on a generated scene, here and in the first release. `parts` holds out every eighth of a
capture's training views, so its test views are never seen.
"""

import argparse
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

import fsm
from benchmarks.fsm_full_size import FIRST_RELEASE
from benchmarks.fsm_reconstruct import ROOT, find_checkout
from benchmarks.measuring import machine, run_process
from benchmarks.showcase import write_statues
from fsm.gaussians.fitting.still.fit import fit_still
from fsm.gaussians.fitting.views import TrainingView
from fsm.gaussians.model import View
from fsm.model.weights import load_weights
from fsm.scene.encoding import encode_frames, most_common_size
from fsm.scene.quality import QUALITIES
from fsm.scene.still_capture import still_capture, training_views
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import decode_frames, fitted_images, fitted_intrinsics
from vision.geometry.cameras import limit_long_side
from vision.io.pixels import from_pixels

_PART_SIDE = 320
_PART_STEPS = 1000
_CHANGES: dict[str, dict[str, Any]] = {
    "The whole fit": {},
    "No SSIM term": {"ssim_weight": 0},
    "Harmonics of degree 0": {"degree": 0},
    "Full size throughout": {"coarse_to_fine": False},
    "No pseudo-views": {"pseudo_share": 0},
    "No fading": {"fades": False},
    "Disturbed views": {},
    "Disturbed views, not corrected": {"corrects_views": False},
}
_TURN_RAD = 0.002  # The standard deviations of the disturbance
_LOG_GAIN = 0.08


def disturbed(view: TrainingView, rng: np.random.Generator) -> TrainingView:
    """Return a view with a slightly wrong camera, and another exposure."""
    pose = view.camera.world_from_camera.clone()
    pose[:3, :3] @= torch.from_numpy(Rotation.from_rotvec(rng.normal(0, _TURN_RAD, 3)).as_matrix())
    image = (view.image() * float(np.exp(rng.normal(0, _LOG_GAIN)))).clamp(0, 1)
    return TrainingView(view.camera._replace(world_from_camera=pose), image.clone)


@torch.no_grad()
def score_parts(path: Path) -> list[str]:
    """Return the PSNR on validation views and the CPU time, for each of `_CHANGES`."""
    frames = [frame for frame in load_capture(path).frames if frame.split in (None, "train")]
    targets = frames[3::8]
    size_hw = limit_long_side(most_common_size(frames), _PART_SIDE)
    state, _ = encode_frames(load_weights(None), [frame for frame in frames if frame not in targets], size_hw, False)
    whole = replace(QUALITIES["good"].schedule(size_hw), steps=_PART_STEPS)
    capture = still_capture(state, training_views(state), whole)
    rng = np.random.default_rng(0)
    shaken = replace(capture, views=[disturbed(view, rng) for view in capture.views])
    lenses = zip(targets, fitted_intrinsics(targets, size_hw), strict=True)
    cameras = [View(torch.from_numpy(frame.world_from_camera), lens, size_hw, 0) for frame, lens in lenses]
    truths = from_pixels(fitted_images(targets, size_hw))
    cells = []
    for name, change in _CHANGES.items():
        start = time.process_time()
        model = fit_still(shaken if "Disturbed" in name else capture, replace(whole, **change), torch.device("cpu"))
        seconds = time.process_time() - start
        errors = torch.stack([model.render(camera)[0].clamp(0, 1) for camera in cameras]) - truths
        cells.append(f"{-10 * errors.square().mean(dim=(1, 2, 3)).log10().mean():.2f} ({seconds:.0f} s)")
    return cells


def print_parts(paths: list[Path]) -> None:
    print(f"| Fit | {' | '.join(path.name for path in paths)} |\n" + "| --- " * (len(paths) + 1) + "|")
    for row in zip(_CHANGES, *map(score_parts, paths), strict=True):
        print(f"| {' | '.join(row)} |")


def evaluate(checkout: Path, capture: Path, *flags: object) -> tuple[float, float]:
    """Return the seconds of `fsm reconstruct` in a checkout, and the scene's PSNR on the capture's test views."""
    folder = capture.with_name("scene")
    command = sys.executable, "-m", "fsm", "reconstruct", capture, "--size=512", "--out", folder, *flags
    seconds = run_process("env", "-C", checkout, *command).seconds
    scene = fsm.Scene.load(folder)
    shutil.rmtree(folder)
    scores = []
    for frame, truth in decode_frames(frame for frame in load_capture(capture).frames if frame.split == "test"):
        image = scene.render(fsm.Camera(frame.world_from_camera, frame.intrinsics_px, frame.size_hw)).image
        scores.append(-10 * np.log10(np.mean((image / 255 - truth / 255) ** 2)))
    return seconds, float(np.mean(scores))


def draw_curve(out: Path) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture")
        write_statues(capture, (288, 512))
        first = find_checkout(FIRST_RELEASE, Path(folder, "checkout"))
        runs = {
            "--quality good": (ROOT, ["--quality=good"], (100, 400, 1200)),
            "The first release": (first, [], (100, 400)),
        }
        for name, (checkout, flags, lengths) in runs.items():
            evaluate(checkout, capture, *flags, "--gaussians", "--steps=2", "--size=32")  # Compiles the kernels.
            points = [evaluate(checkout, capture, *flags, "--gaussians", f"--steps={steps}") for steps in lengths]
            axes.plot(*zip(*points, strict=True), marker="o", label=name)
            for steps, (seconds, psnr) in zip(lengths, points, strict=True):
                axes.annotate(f"{steps:,} steps", (seconds, psnr), (4, -11), textcoords="offset points", fontsize=8)
                print(f"| {name} | {steps} | {seconds:.0f} s | {psnr:.2f} dB |", flush=True)
        axes.plot(*evaluate(ROOT, capture), "ks", label="The network, with no Gaussians")
    axes.set(xlabel="Seconds on two cores", ylabel="PSNR of held-out views, dB", title="A generated scene at 512×288")
    axes.margins(0.14)
    axes.set_xlim(left=0)
    axes.legend(loc="lower right")
    figure.savefig(out, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(dest="job", required=True)
    jobs.add_parser("curve").add_argument("--out", type=Path, required=True)
    jobs.add_parser("parts").add_argument("captures", type=Path, nargs="+")
    options = parser.parse_args()
    print(machine())
    if options.job == "curve":
        draw_curve(options.out)
    else:
        print_parts(options.captures)


if __name__ == "__main__":
    main()
