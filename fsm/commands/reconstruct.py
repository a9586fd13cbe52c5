"""`fsm reconstruct`."""

import shlex
from argparse import Namespace

from fsm.scene import Scene, reconstruct
from vision.errors import InputError


def run(options: Namespace) -> None:
    choices = {
        name: value
        for name in ("weights", "size", "max_views", "dynamic")
        if (value := getattr(options, name)) is not None
    }
    if options.extend is None:
        scene = reconstruct(options.capture, format=options.format, device=options.device, **choices)
    elif choices:
        raise InputError(
            "--extend keeps the scene's own settings. Leave out --weights, --size, --max-views and the motion."
        )
    else:
        scene = Scene.load(options.extend, device=options.device)
        scene.extend(options.capture, format=options.format)
    scene.save(options.out)
    first, last = scene.time_range
    print(f"Wrote {options.out}: {scene.view_count} views, times {first:.15g} to {last:.15g}.")
    print(f"Next: python -m fsm render {shlex.quote(str(options.out))} --path spiral --out spiral.mp4")
