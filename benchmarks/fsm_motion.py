"""What two layers cost beside one: python -m benchmarks.fsm_motion [CAPTURE]. Without one, a capture is generated."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.dancers import write_dancers
from benchmarks.measuring import machine, median_seconds, run_process
from fsm import Scene

FRAMES = 24


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        capture = Path(sys.argv[1]) if sys.argv[1:] else write_dancers(scratch / "capture", (270, 480))
        costs = {}
        for kind in ("static", "dynamic"):
            flags = f"--{kind}", "--size", 480, "--out", scratch / kind
            costs[kind] = run_process(sys.executable, "-m", "fsm", "reconstruct", capture, *flags)
        one, two = (Scene.load(scratch / kind) for kind in costs)
        # A replay from beside the first camera, mostly at times between the inputs, which are the costliest.
        beside = two.camera_path("bullet-time", frames=1, time=two.time_range[0])[0]
        cameras = [replace(beside, time=time) for time in np.linspace(*two.time_range, FRAMES)]
        jobs = {"static": lambda: list(map(one.render, cameras)), "dynamic": lambda: list(map(two.render, cameras))}
        for kind, seconds in median_seconds(dict(jobs), repeats=2).items():
            cost = costs[kind]
            reconstruct = f"{cost.seconds:.1f} s and {cost.peak_megabytes:.0f} MB"
            print(f"{kind}: reconstruct {reconstruct}, render {seconds / FRAMES:.2f} s a frame")


if __name__ == "__main__":
    main()
