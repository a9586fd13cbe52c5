"""What `reconstruct --keep-views` gives and costs:

    python -m benchmarks.fsm_keep_views quality CAPTURE... [--keep 0 16] [--pictures FOLDER]
    python -m benchmarks.fsm_keep_views cost [--views 200 2000]

`quality` takes each capture as static, at 128², with every 8th view held out. `cost` runs the whole command on
generated videos of different lengths.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import machine, run_process
from fsm.evaluation.metrics import psnr
from fsm.model.weights import load_weights
from fsm.scene.camera import Camera
from fsm.scene.encoding import encode_frames
from fsm.scene.state import SceneState
from fsm.scene.view_budget import limit_views
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import fitted_images, fitted_intrinsics
from vision.data.splits import evenly_spaced
from vision.io.images import encode_png
from vision.io.pixels import from_pixels

SIZE_HW = (128, 128)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    quality = parts.add_parser("quality")
    quality.add_argument("captures", type=Path, nargs="+")
    quality.add_argument("--keep", type=int, nargs="+", default=[0, 16])
    quality.add_argument("--weights")
    quality.add_argument(
        "--pictures", type=Path, help="a folder for sheets with one row for each column, then the truth"
    )
    cost = parts.add_parser("cost")
    cost.add_argument("--views", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    if options.part == "cost":
        print_costs(options.views)
        return
    columns = [f"Keep {limit}{suffix}" for limit in (*options.keep, "all") for suffix in (", blanked", "")]
    print(f"| Capture | Views | Flat colour | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 3) + "|")
    for capture in options.captures:
        print_quality(capture, options.keep, options.weights, options.pictures)


def print_quality(path: Path, limits: list[int], weights: str | None, pictures: Path | None) -> None:
    """Print a capture's row: the mean PSNR at each limit, with the memory blanked and as it is."""
    frames = load_capture(path).frames
    inputs = [frame for index, frame in enumerate(frames) if index % 8 != 4]
    targets = frames[4::8]
    rows = zip(targets, fitted_intrinsics(targets, SIZE_HW).tolist(), strict=True)
    cameras = [Camera(frame.world_from_camera, tuple(intrinsics), SIZE_HW, frame.time) for frame, intrinsics in rows]
    truths = list(fitted_images(targets, SIZE_HW))
    whole, _ = encode_frames(load_weights(weights), inputs, SIZE_HW, dynamic=False)
    scenes = [*(limit_views(whole, limit) for limit in limits), whole]
    renders = [[state.decode(view).image for view in cameras] for scene in scenes for state in (blanked(scene), scene)]

    flat = from_pixels(fitted_images(inputs, SIZE_HW)).mean(dim=(0, 2, 3), keepdim=True)
    scores = [psnr(images, from_pixels(truths)).mean() for images in (flat, *map(from_pixels, renders))]
    print(f"| {path.name} | {len(inputs)} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)
    if pictures:
        sheet = np.vstack([np.hstack(evenly_spaced(row, 8)) for row in (*renders, truths)])
        pictures.mkdir(parents=True, exist_ok=True)
        (pictures / f"{path.name}.png").write_bytes(encode_png(sheet))


def blanked(state: SceneState) -> SceneState:
    """Return the scene with the same views, and nothing in its memory. The decoder is trained for that case too."""
    budget = state.budget and state.budget._replace(table=None)
    return replace(state, memory=state.network.backbone.initial_memory(1), budget=budget)


def print_costs(lengths: list[int]) -> None:
    """Print the time, peak memory and scene size of `reconstruct --keep-views 16` for each length of video."""
    print(f"{machine()}\n| Views | CPU seconds | Peak memory, MB | Scene, MB |\n| --- | --- | --- | --- |")
    command = sys.executable, "-m", "fsm"
    for turn, views in enumerate([16, *lengths]):  # The first turn fills Numba's cache.
        with tempfile.TemporaryDirectory() as folder:
            capture, scene = Path(folder, "capture"), Path(folder, "scene")
            run_process(*command, "sample", "--out", capture, "--views", views)
            cost = run_process(*command, "reconstruct", capture, "--out", scene, "--keep-views", 16, "--static")
            megabytes = sum(file.stat().st_size for file in scene.iterdir()) / 1e6
        if turn:
            print(f"| {views} | {cost.cpu_seconds:.1f} | {cost.peak_megabytes:.0f} | {megabytes:.1f} |", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
