"""Render novel views of a capture as PNG files.

Usage: python examples/export_novel_views.py CAPTURE OUT_FOLDER
"""

import sys
from pathlib import Path

from PIL import Image

import fsm

capture = Path(sys.argv[1])
out_folder = Path(sys.argv[2])
out_folder.mkdir(parents=True, exist_ok=True)

scene = fsm.reconstruct(capture, size=256)
for index, camera in enumerate(scene.camera_path("bullet-time", frames=12, framed=True)):
    view = scene.render(camera)
    Image.fromarray(view.image).save(out_folder / f"view_{index:02d}.png")
