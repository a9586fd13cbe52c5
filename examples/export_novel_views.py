"""Export novel views of a capture: python examples/export_novel_views.py CAPTURE OUT_FOLDER"""

import sys
from pathlib import Path

from PIL import Image

import fsm

capture, out = map(Path, sys.argv[1:])
scene = fsm.reconstruct(capture, size=256)

out.mkdir(parents=True, exist_ok=True)
for index, camera in enumerate(scene.camera_path("bullet-time", frames=12)):
    Image.fromarray(scene.render(camera).image).save(out / f"view_{index:02d}.png")
