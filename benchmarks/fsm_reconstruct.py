"""Time `fsm reconstruct` as a whole process, in this checkout and in another, in turns:

    python -m benchmarks.fsm_reconstruct CAPTURE --against FOLDER_OR_REVISION [--repeats N] [flags of the command]

Other flags go to both commands, with any paths in full. Releases differ in how much they do for a moving scene, so add
`--static` to compare the same work if the capture's format calls it dynamic.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import fsm
from benchmarks.measuring import Cost, machine, run_process

ROOT = Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("capture", type=Path)
    parser.add_argument("--against", required=True, help="another checkout's folder, or a git revision of this one")
    parser.add_argument("--repeats", type=int, default=5)
    options, flags = parser.parse_known_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        checkouts = (find_checkout(options.against, scratch / "checkout"), ROOT)
        for checkout in checkouts:
            for package in ("fsm", "vision"):  # As installing does, so that neither is timed compiling its source
                compileall.compile_dir(checkout / package, quiet=1)
        arguments = (options.capture.resolve(), *flags)
        rounds = [
            [reconstruct(checkout, arguments, scratch / f"{turn}-{side}") for side, checkout in enumerate(checkouts)]
            for turn in range(1 + options.repeats)
        ][1:]  # The first round fills the disk's cache and Numba's.
        scene = fsm.Scene.load(scratch / "0-1")
        print(f"{options.capture.name}: {len(scene.cameras)} views, {'dynamic' if scene.dynamic else 'static'}")
    for name, costs in zip((options.against, "this checkout"), zip(*rounds, strict=True), strict=True):
        seconds = median(cost.seconds for cost in costs)
        cpu_seconds = median(cost.cpu_seconds for cost in costs)
        megabytes = max(cost.peak_megabytes for cost in costs)
        print(f"{name:16} {seconds:6.2f} s ({cpu_seconds:.2f} s of CPU) {megabytes:6.0f} MB")
    ratios = [theirs.seconds / ours.seconds for theirs, ours in rounds]
    cpu_ratio = median(theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in rounds)
    print(f"{median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f}), {cpu_ratio:.2f} by CPU time")


def find_checkout(folder_or_revision: str, scratch: Path) -> Path:
    """Return the folder if it is a checkout. Otherwise unpack that revision of this repository into `scratch`."""
    if Path(folder_or_revision, "fsm/__main__.py").is_file():
        return Path(folder_or_revision).resolve()
    archive = subprocess.run(["git", "-C", ROOT, "archive", folder_or_revision], stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"{folder_or_revision} is neither a checkout's folder nor a revision of this repository.")
    scratch.mkdir()
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return scratch


def reconstruct(checkout: Path, arguments: tuple[object, ...], out: Path) -> Cost:
    """Run the command in a checkout's folder, whose packages `python -m` finds before any that are installed."""
    return run_process("env", "-C", checkout, sys.executable, "-m", "fsm", "reconstruct", *arguments, "--out", out)


if __name__ == "__main__":
    main()
