"""The README's clip of generated dancers: python -m benchmarks.dancers FILE.gif"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

import fsm
from fsm.generated.camera_paths import Arc
from fsm.generated.figures import random_figure
from fsm.generated.raycast import BOX, ROOM
from fsm.generated.world import Shape, World, random_material
from vision.data.captures.manifest import USUAL_NAME, to_manifest
from vision.data.captures.record import Capture, Frame, StoredPixels
from vision.io.animation import write_frames
from vision.io.images import Pixels, encode_png, read_image
from vision.io.pixels import to_pixels

VIEWS = 16
FRAMES = 31
PATH = Arc(0.7, azimuths=(-0.16, 0.16), elevations=(0.2, 0.2), distances=(4.2, 4.2), target=np.array([0, 0.2, 0]))


def write_dancers(folder: Path, size_hw: tuple[int, int]) -> Path:
    """Write a capture of two dancers, by one camera that swings from side to side."""
    rng = np.random.default_rng(11)
    room = Shape(ROOM, (0, -2, -1), (5, 3, 4), random_material(rng, vivid=True))
    floor = Shape(BOX, (0, 1, 0), (5, 0.01, 5), random_material(rng, vivid=True))
    dancers = [
        replace(random_figure(rng, np.array([x, 0.99, z]), pace=0.9, vivid=True), velocity=np.array([speed, 0, 0]))
        for x, z, speed in ((-0.7, 0.3, 0.9), (0.8, -0.2, -0.5))
    ]
    world = World([room, floor], np.array([-2.0, -4, -2]), figures=dancers, shadow_strength=0.35)
    times = np.linspace(0, 1, VIEWS)
    bobbing = np.outer(np.sin(4 * np.pi * times), [0, 0.15, 0])
    poses = PATH.poses(0.5 + 0.5 * np.sin(2 * np.pi * times), bobbing)
    intrinsics_px = PATH.intrinsics_px(size_hw, VIEWS)
    images = world.render(poses, intrinsics_px, torch.from_numpy(times), size_hw).images

    folder.mkdir()
    frames = []
    for index, (image, pose) in enumerate(zip(images, poses.numpy(), strict=True)):
        file = folder / f"{index:02d}.png"
        file.write_bytes(encode_png(to_pixels(image)))
        frames.append(Frame(file.name, StoredPixels(file), size_hw, tuple(intrinsics_px[0].tolist()), pose, index))
    manifest = to_manifest(Capture(folder, "fsm", tuple(frames), timed=True, dynamic=True))
    (folder / USUAL_NAME).write_text(json.dumps(manifest))
    return folder


def captioned(image: Pixels, caption: str) -> Pixels:
    panel = cv2.copyMakeBorder(image, 0, 22, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    cv2.putText(panel, caption, (4, len(panel) - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
    return np.asarray(panel, np.uint8)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        capture = write_dancers(Path(scratch, "capture"), (192, 256))
        scene = fsm.reconstruct(capture)
        inputs = [read_image(file) for file in sorted(capture.glob("*.png"))]
    template = scene.cameras[0]
    orbit = PATH.poses(0.5 + 0.5 * np.sin(np.linspace(0, 2 * np.pi, FRAMES, endpoint=False))).numpy()
    fixed = PATH.poses(np.array([0.35]))[0].numpy()
    clip = []
    for time, pose in zip(np.linspace(0, VIEWS - 1, FRAMES).tolist(), orbit, strict=True):
        panels = {
            f"Input: {VIEWS} frames, one camera": inputs[int(time)],
            "Replayed from a fixed camera": scene.render(replace(template, world_from_camera=fixed, time=time)).image,
            "Frozen in time": scene.render(replace(template, world_from_camera=pose, time=VIEWS // 2)).image,
        }
        clip.append(np.hstack([captioned(image, caption) for caption, image in panels.items()]))
    write_frames(clip, Path(sys.argv[1]), fps=12)


if __name__ == "__main__":
    main()
