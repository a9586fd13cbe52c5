"""How fast and how well cameras are found:

    python -m benchmarks.sfm_cameras compare [CAPTURE...]
    python -m benchmarks.sfm_cameras kinds
    python -m benchmarks.sfm_cameras length

`compare` hides the poses of a generated five-second clip and of each capture, and finds them again, beside pycolmap's
exhaustive pipeline on the same keyframes. `kinds` solves generated videos of each kind. `length` times a clip, one ten
times as long, and the refusal of videos that cannot be solved.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from itertools import chain, cycle, islice, product
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from benchmarks.generated_videos import FPS, Hold, position_errors, turn_errors_deg, write_video
from benchmarks.measuring import machine, run_process
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import decode_frames
from vision.io.animation import write_frames
from vision.io.images import encode_png
from vision.sfm.footage import read_again, read_shots
from vision.sfm.photos.cameras import find_photo_cameras
from vision.sfm.solution import Solution
from vision.sfm.video.cameras import find_video_cameras
from vision.sfm.video.tracks import Floats


class KnownFootage(NamedTuple):
    """A video or a folder of photographs, and its true cameras."""

    name: str
    path: Path
    poses: dict[int, Floats]  # By the number of the frame or photograph
    focal: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("compare", "kinds", "length"))
    parser.add_argument("captures", type=Path, nargs="*")
    parser.add_argument("--repeats", type=int, default=3, help="videos of each kind, with and without motion")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        timed(write_video(folder / "warm.mp4", "short", moving=False, seed=0, frames=12).path)  # Fills Numba's cache.
        if options.part == "kinds":
            print_kinds(folder, options.repeats)
            return
        clip = write_video(folder / "clip.mp4", "travelling", moving=True, seed=1, frames=5 * FPS, size_hw=(360, 640))
        if options.part == "length":
            print_lengths(clip.path)
            return
        print(
            "| Footage | Method | Seconds | Placed | Turns, degrees | Positions | Focal length |\n" + "| --- " * 7 + "|"
        )
        generated = KnownFootage("generated", clip.path, dict(enumerate(clip.world_from_camera)), clip.focal)
        for known in chain([generated], (without_poses(capture, folder) for capture in options.captures)):
            print_comparison(known, folder / f"{known.name}-keyframes")


def timed(footage: Path) -> tuple[float, Solution | None]:
    """Return the time that finding the cameras takes, and the solution unless the footage is refused."""
    start = time.perf_counter()
    solution = None
    with suppress(InputError):
        solution = find_photo_cameras(footage) if footage.is_dir() else find_video_cameras(footage)
    return time.perf_counter() - start, solution


def without_poses(path: Path, folder: Path) -> KnownFootage:
    """Return a capture's video, or its images as photographs."""
    frames = load_capture(path).frames
    focal = frames[0].intrinsics_px[0] / max(frames[0].size_hw)
    if frames[0].stored.video_index is not None:
        poses = {frame.stored.video_index or 0: frame.world_from_camera for frame in frames}
        return KnownFootage(path.name, frames[0].stored.path, poses, focal)
    write_frames((pixels for _, pixels in decode_frames(frames)), folder / path.name)
    return KnownFootage(
        path.name, folder / path.name, dict(enumerate(frame.world_from_camera for frame in frames)), focal
    )


def print_comparison(known: KnownFootage, folder: Path) -> None:
    """Print our row and the baseline's. Ours includes decoding, and the baseline is handed our keyframes."""
    seconds, solution = timed(known.path)
    assert solution is not None
    numbers = list(known.poses) if known.path.is_dir() else solution.numbers.tolist()
    ours = dict(zip(solution.numbers.tolist(), solution.world_from_camera, strict=True))
    print_row(known, "Ours", seconds, ours, solution.lenses[0, 0], len(numbers))
    folder.mkdir()
    for number, pixels in zip(numbers, read_again(known.path, 1024, numbers), strict=True):
        (folder / f"{number:05d}.png").write_bytes(encode_png(pixels))
    result = folder.with_suffix(".json")
    cost = run_process(sys.executable, Path(__file__).with_name("exhaustive_pycolmap.py"), folder, result)
    placed = json.loads(result.read_text())
    theirs = {int(Path(name).stem): np.array(pose) for name, (pose, _) in placed.items()}
    print_row(known, "pycolmap", cost.seconds, theirs, next((focal for _, focal in placed.values()), 0), len(numbers))


def print_row(
    known: KnownFootage, method: str, seconds: float, poses: dict[int, Floats], focal: float, total: int
) -> None:
    errors = "| |"
    numbers = sorted(poses.keys() & known.poses.keys())
    if numbers:
        found, true = (np.stack([each[number] for number in numbers]) for each in (poses, known.poses))
        medians = np.median([turn_errors_deg(found, true), position_errors(found, true)], axis=1)
        errors = f"{medians[0]:.2f} | {medians[1]:.2%} | {focal / known.focal - 1:+.1%}"
    print(f"| {known.name} | {method} | {seconds:.1f} | {len(poses)} of {total} | {errors} |", flush=True)


def print_kinds(folder: Path, repeats: int) -> None:
    print("| Camera | Whole | Said to travel | Worst turn, degrees: median | largest | Motion found | Still found |")
    for kind, hold in enumerate(get_args(Hold)):
        rows = []
        for moving, repeat in product((False, True), range(repeats)):
            seed = 1000 * (kind + 1) + 2 * repeat + moving
            video = write_video(folder / "kind.mp4", hold, moving=moving, seed=seed, frames=48)
            solution = find_video_cameras(video.path)
            worst_deg = turn_errors_deg(solution.world_from_camera, video.world_from_camera[solution.numbers]).max()
            verdicts = moving and solution.moves, not (moving or solution.moves)
            rows.append([not solution.warnings, solution.travels, worst_deg, *verdicts])
        whole, travels, worst, found, still = np.array(rows, float).T
        counts = f"{whole.sum():.0f} of {len(rows)} | {travels.sum():.0f}"
        verdict_counts = f"{found.sum():.0f} of {repeats} | {still.sum():.0f} of {repeats}"
        print(f"| {hold} | {counts} | {np.median(worst):.2f} | {worst.max():.2f} | {verdict_counts} |", flush=True)


def print_lengths(clip: Path) -> None:
    frames = [shot.pixels for shot in read_shots(clip, 640, [])]
    rng = np.random.default_rng(0)
    videos = {
        "The clip": iter(frames),
        "To and fro, ten times": islice(cycle(frames + frames[-2:0:-1]), 10 * len(frames)),
        "A minute of darkness": (rng.integers(8, 10, frames[0].shape, np.uint8) for _ in range(60 * FPS)),
        "20 s of noise": (rng.integers(0, 256, frames[0].shape, np.uint8) for _ in range(20 * FPS)),
    }
    print("| Video | Seconds | Cameras |\n| --- | --- | --- |")
    for name, video in videos.items():
        write_frames(video, clip.with_name("timed.mp4"), fps=FPS)
        seconds, solution = timed(clip.with_name("timed.mp4"))
        print(f"| {name} | {seconds:.1f} | {len(solution.numbers) if solution else 'refused'} |", flush=True)


if __name__ == "__main__":
    main()
