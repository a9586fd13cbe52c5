"""Measure the time and peak memory of `fsm reconstruct --gaussians`, at the full size of each capture.

python -m benchmarks.fsm_gaussian_fit CAPTURE ... [--steps N]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import fsm
from benchmarks.measuring import machine, run_process
from fsm.scene.camera import MAX_SIDE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    print(machine())
    for capture in options.captures:
        with tempfile.TemporaryDirectory() as folder:
            flags = "--gaussians", f"--steps={options.steps}", f"--size={MAX_SIDE}", f"--out={folder}"
            cost = run_process(sys.executable, "-m", "fsm", "reconstruct", capture, *flags)
            count = fsm.Scene.load(folder).gaussian_count
        seconds = f"{cost.seconds:.0f} s ({cost.cpu_seconds:.0f} s of CPU)"
        print(f"{capture.name}: {seconds}, {cost.peak_megabytes:.0f} MB, {count} Gaussians")


if __name__ == "__main__":
    main()
