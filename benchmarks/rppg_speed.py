"""`rppg measure` beside two other tools, as whole processes:

    python -m benchmarks.rppg_speed [--video FILE] [--vitallens PYTHON] [--open-rppg PYTHON] [--long]

Each PYTHON is the interpreter of a virtual environment with that tool alone. Only their local methods are run.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import av
import numpy as np

from benchmarks.generated_pulses import beats, frame_times_s, painted_portraits, write_video
from benchmarks.measuring import machine, run_process

MEASURE = (sys.executable, "-m", "rppg", "measure", "--json")
VITALLENS = "import sys, vitallens; vitallens.VitalLens(method='pos', export_to_json=False)(sys.argv[1])"
OPEN_RPPG = "import sys, rppg; rppg.Model().process_video(sys.argv[1])"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("--video", "--vitallens", "--open-rppg"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--long", action="store_true", help="also compare 1 and 10 minutes of 1080p")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine())
    methods = {"pos": ("--method", "pos"), "network": ()}
    with tempfile.TemporaryDirectory() as scratch:
        video = options.video or write_face_video(Path(scratch, "short.mp4"), 20, (480, 640))
        commands: dict[str, tuple[object, ...]] = {name: (*MEASURE, *flags) for name, flags in methods.items()}
        commands["overlay"] = (*MEASURE, "--overlay", Path(scratch, "overlay.mp4"))
        peers = [("vitallens", options.vitallens, VITALLENS), ("open-rppg", options.open_rppg, OPEN_RPPG)]
        for name, python, code in peers:
            if python:
                commands[name] = (python, "-I", "-c", code)  # Isolated, as open-rppg's package is also `rppg`.
        rounds = [[run_process(*command, video) for command in commands.values()] for _ in range(options.repeats)]
        for name, costs in zip(commands, zip(*rounds, strict=True), strict=True):
            seconds = median(cost.seconds for cost in costs)
            megabytes = max(cost.peak_megabytes for cost in costs)
            print(f"{name:10} {seconds:6.2f} s {megabytes:6.0f} MB", flush=True)
        if options.long:
            seed = write_face_video(Path(scratch, "seed.mp4"), 5, (1080, 1920))
            videos = [repeat_video(seed, Path(scratch, f"{times}.mp4"), times) for times in (12, 120)]
            for name in methods:
                short, long = (run_process(*commands[name], video) for video in videos)
                print(
                    f"{name}, 10 minutes of 1080p against 1: {long.peak_megabytes:.0f} MB against "
                    f"{short.peak_megabytes:.0f} MB, {long.peak_megabytes / short.peak_megabytes:.2f}x; "
                    f"{long.seconds:.0f} s against {short.seconds:.0f} s; {json.loads(long.output)['bpm']} bpm for 72",
                    flush=True,
                )


def write_face_video(path: Path, seconds: int, size_hw: tuple[int, int]) -> Path:
    """Write an H.264 video of a portrait with a pulse of 72 bpm."""
    times_s = frame_times_s(seconds)
    side = size_hw[0] * 3 // 4
    margins = [((length - side) // 2,) * 2 for length in size_hw]
    faces = painted_portraits(0.015 * beats(times_s, 72), side)
    frames = (np.pad(face, (*margins, (0, 0)), constant_values=90) for face in faces)
    return write_video(path, frames, times_s, "libx264", "yuv420p", crf="20", preset="veryfast", bf="0")


def repeat_video(source: Path, path: Path, times: int) -> Path:
    """Write the 5 s of `source` that many times over, without encoding it again."""
    with av.open(str(path), "w") as target, av.open(str(source)) as template:
        stream = target.add_stream_from_template(template.streams.video[0])
        for turn in range(times):
            with av.open(str(source)) as container:
                for packet in container.demux(video=0):
                    if packet.pts is not None and packet.time_base:
                        packet.pts = packet.dts = packet.pts + round(5 * turn / packet.time_base)
                        packet.stream = stream
                        target.mux(packet)
    return path


if __name__ == "__main__":
    main()
