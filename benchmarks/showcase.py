"""The README's 720p image, from Gaussians of quality `good`: python -m benchmarks.showcase FILE.jpg

The scene is generated, and no input was taken from the camera that is shown.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fsm
from fsm.generated.camera_paths import Arc
from fsm.generated.figures import random_figure
from fsm.generated.raycast import BOX, ROOM
from fsm.generated.world import Shape, World, random_material
from vision.data.captures.manifest import USUAL_NAME, to_manifest
from vision.data.captures.record import Capture, Frame, StoredPixels
from vision.io.images import encode_png, read_image
from vision.io.pixels import to_pixels

HD = (720, 1280)
_PATH = Arc(0.7, azimuths=(-0.5, 0.5), elevations=(0.2, 0.2), distances=(4, 4), target=np.array([0, 0.2, 0]))


def write_statues(folder: Path, size_hw: tuple[int, int], views: int = 32) -> list[Frame]:
    """Write a capture of three figures that stand still. Every eighth view is marked for testing."""
    rng = np.random.default_rng(11)
    room = Shape(ROOM, (0, -2, -1), (5, 3, 4.5), random_material(rng, vivid=True))
    floor = Shape(BOX, (0, 1, 0), (5, 0.01, 5), random_material(rng, vivid=True))
    places = ((-1.2, 0.3), (0, -0.4), (1.1, 0.5))
    figures = [random_figure(rng, np.array([x, 0.99, z]), pace=0.9, vivid=True) for x, z in places]
    world = World([room, floor], np.array([-2.0, -4, -2]), figures=figures, shadow_strength=0.35)
    along = np.linspace(0, 1, views)
    poses = _PATH.poses(along, np.outer(np.sin(6 * np.pi * along), [0, 0.3, 0]))
    intrinsics_px = _PATH.intrinsics_px(size_hw, 1)

    folder.mkdir()
    frames = []
    for index, pose in enumerate(poses):
        (image,) = world.render(pose[None], intrinsics_px, torch.tensor([0.5], dtype=pose.dtype), size_hw).images
        file = folder / f"{index:02d}.png"
        file.write_bytes(encode_png(to_pixels(image)))
        camera = size_hw, tuple(intrinsics_px[0].tolist()), pose.numpy()
        frames.append(Frame(file.name, StoredPixels(file), *camera, index, split="test" if index % 8 == 4 else "train"))
    manifest = to_manifest(Capture(folder, "fsm", tuple(frames), timed=False, dynamic=False))
    (folder / USUAL_NAME).write_text(json.dumps(manifest))
    return frames


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        target = write_statues(Path(scratch, "capture"), HD)[12]
        truth = read_image(target.stored.path)
        scene = fsm.reconstruct(Path(scratch, "capture"), quality="good", gaussians=True)
    image = scene.render(fsm.Camera(target.world_from_camera, target.intrinsics_px, HD)).image
    Image.fromarray(image).save(sys.argv[1], quality=90)
    print(f"{scene.gaussian_count} Gaussians, {-10 * np.log10(np.mean((image / 255 - truth / 255) ** 2)):.1f} dB")


if __name__ == "__main__":
    main()
