"""Measure the time and peak memory of `fsm reconstruct --gaussians`.

python -m benchmarks.fsm_gaussian_fit CAPTURE ... [flags of the command, such as --quality good]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import fsm
from benchmarks.measuring import machine, run_process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="+", type=Path)
    options, flags = parser.parse_known_args()
    print(machine())
    for capture in options.captures:
        with tempfile.TemporaryDirectory() as folder:
            cost = run_process(
                sys.executable, "-m", "fsm", "reconstruct", capture, "--gaussians", "--out", folder, *flags
            )
            count = fsm.Scene.load(folder).gaussian_count
        seconds = f"{cost.seconds:.0f} s ({cost.cpu_seconds:.0f} s of CPU)"
        print(f"{capture.name}: {seconds}, {cost.peak_megabytes:.0f} MB, {count} Gaussians")


if __name__ == "__main__":
    main()
