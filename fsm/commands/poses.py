"""`fsm poses` finds the cameras of a video or of photographs, and writes them for other tools."""

from argparse import Namespace

from vision.core.console import log_warnings
from vision.core.errors import InputError
from vision.sfm.export import export_folder, write_posed_images
from vision.sfm.footage import find_footage
from vision.sfm.unposed import find_cameras

_NO_DEPTH = "The points' distances are made up, since the camera stays in one place. Other tools will learn no depth."


def run(options: Namespace) -> None:
    if not options.video.exists():
        raise InputError(f"{options.video} does not exist. Check the path.")
    footage = find_footage(options.video)
    if footage is None:
        raise InputError(f"{options.video} is neither a video nor a folder of photographs.")
    with export_folder(options.out, overwrite=options.overwrite) as folder:
        solution = find_cameras(footage)
        log_warnings(solution.warnings if solution.travels else (*solution.warnings, _NO_DEPTH))
        write_posed_images(solution, footage, folder, options.size)
    print(solution.describe_reach(), solution.describe_motion(), sep="\n")
    print(f"Wrote {options.out}: {len(solution.numbers)} images and {len(solution.points)} points.")
