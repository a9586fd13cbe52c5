"""The moving point of `dynamic_captures`, written in the layouts of the data sets that the FSM paper trains on.

Each writer projects the point from the numbers that it stores, by its layout's own conventions, and returns the path
that names the capture.
"""

import gzip
import json

import numpy as np
from PIL import Image

from tests.captures import write_json
from tests.dynamic_captures import HEIGHT, TIMES, WIDTH, camera_at, draw, mask_of, point_at, save, write_video

CLIP = "a_b-c_d0e1F_66957"  # YouTube's names may hold underscores.


def world_to_camera(place):
    centre, *axes = camera_at(place)
    return np.vstack([np.column_stack([axes, -np.array(axes) @ centre]), [0, 0, 0, 1]])


def point_odyssey(root):
    extrinsics = np.array([world_to_camera(time) for time in range(TIMES)], np.float32)
    intrinsics = np.array([[[90 + time, 0, 48], [0, 84, 32], [0, 0, 1]] for time in range(TIMES)], np.float32)
    for time in range(TIMES):
        x, y, depth = intrinsics[time] @ (extrinsics[time] @ [*point_at(time), 1])[:3]
        save(draw(x / depth, y / depth), root / f"rgbs/rgb_{time:05d}.jpg")
    tracks = np.array([None])  # Reading this array would need pickle, and fail.
    np.savez_compressed(root / "anno.npz", trajs_3d=tracks, intrinsics=intrinsics, extrinsics=extrinsics)
    return root / "anno.npz"


def spring(root):
    """The intrinsics are for 1920×1080, and the images a twentieth of that. The right eye is drawn by disparity."""
    extrinsics = [world_to_camera(time).ravel() for time in range(TIMES)]
    intrinsics = [[1500 + 20 * time, 1400, 940, 600] for time in range(TIMES)]
    for time, (row, (fx, fy, cx, cy)) in enumerate(zip(extrinsics, intrinsics, strict=True)):
        x, y, depth, _ = row.reshape(4, 4) @ [*point_at(time), 1]
        for eye, disparity in (("left", 0), ("right", fx * 0.065 / depth)):
            image = draw((fx * x / depth + cx - disparity) / 20, (fy * y / depth + cy) / 20)
            save(image.crop((0, 0, 96, 54)), root / f"frame_{eye}/frame_{eye}_{time + 1:04d}.png")
    (root / "cam_data").mkdir()
    np.savetxt(root / "cam_data/extrinsics.txt", extrinsics)
    np.savetxt(root / "cam_data/intrinsics.txt", intrinsics)
    return root / "cam_data/extrinsics.txt"


def dynamic_replica(root, sequences=("0a1b2c-3_obj",), intrinsics_format="ndc_isotropic"):
    """PyTorch3D's cameras take points as rows, and their x and y point left and up, in the image too."""
    unit_px = np.array([HEIGHT, HEIGHT] if intrinsics_format == "ndc_isotropic" else [WIDTH, HEIGHT]) / 2
    focal_ndc = [90, 84] / unit_px
    principal_ndc = np.array([0.08, -0.1])
    annotations = []
    for sequence, eye, time in (
        (name, eye, t) for name in sequences for eye in ("left", "right") for t in range(TIMES)
    ):
        centre, right, down, forward = camera_at(time + 0.5 * (eye == "right"))
        rotation = np.column_stack([-right, -down, forward])
        translation = -centre @ rotation
        in_view = point_at(time) @ rotation + translation
        point_ndc = focal_ndc * in_view[:2] / in_view[2] + principal_ndc
        image = draw(*(np.array([WIDTH, HEIGHT]) / 2 - point_ndc * unit_px))
        folder = f"{sequence}_source_{eye}"
        image_name = f"{folder}/images/{folder}-{time:04d}.png"
        mask_name = f"{folder}/masks/{folder}_{time:04d}.png"
        save(image.convert("RGBA"), root / image_name)
        save(mask_of(image), root / mask_name)
        viewpoint = {
            "R": rotation.tolist(),
            "T": translation.tolist(),
            "focal_length": focal_ndc.tolist(),
            "principal_point": principal_ndc.tolist(),
            "intrinsics_format": intrinsics_format,
        }
        annotations.append(
            {
                "sequence_name": sequence,
                "frame_number": len(annotations),
                "camera_name": eye,
                "image": {"path": image_name, "size": [HEIGHT, WIDTH]},
                "mask": {"path": mask_name, "mass": None},
                "viewpoint": viewpoint,
            }
        )
    (root / "frame_annotations_train.jgz").write_bytes(gzip.compress(json.dumps(annotations).encode()))
    return root / "frame_annotations_train.jgz"


def multicam(root):
    """Unreal's world is left-handed and in centimetres: here, it is the point's world with y negated."""
    scene = root / "f24_aperture5/scene1"
    (scene / "videos").mkdir(parents=True)
    mirror = np.array([1, -1, 1])
    focal_px = 24 / 23.76 * WIDTH
    content = {f"frame{time}": {} for time in reversed(range(TIMES))}
    for camera in (1, 2, 10):
        images = []
        for time in range(TIMES):
            centre, right, down, forward = (mirror * vector for vector in camera_at(camera / 2 + time / 3))
            matrix = np.column_stack([[forward, right, -down, 100 * centre], [0, 0, 0, 1]])
            assert np.linalg.det(matrix) > 0  # As in Unreal, where the identity is a camera that looks along x.
            ahead, beside, above, _ = [*(100 * mirror * point_at(time)), 1] @ np.linalg.inv(matrix)
            images.append(draw(WIDTH / 2 + focal_px * beside / ahead, HEIGHT / 2 - focal_px * above / ahead))
            rows = (" ".join(f"{value:g}" for value in row) for row in matrix)
            content[f"frame{time}"][f"cam{camera:02d}"] = "".join(f"[{row}] " for row in rows)
        write_video(images, scene / f"videos/cam{camera:02d}.mp4", fps=15)
    return write_json(scene / "cameras/camera_extrinsics.json", content)


def stereo4d(root, clip=CLIP, archives="npz", videos="processed/{clip}"):
    """`videos` is the folder of an eye's video. The right eye is drawn by disparity."""
    camera2world = np.array([np.linalg.inv(world_to_camera(time))[:3] for time in range(TIMES)], np.float32)
    focal_px = WIDTH / 2 / np.tan(np.pi / 6)
    for eye, baseline in (("left", 0), ("right", 0.063)):
        images = []
        for time, matrix in enumerate(camera2world):
            x, y, depth = matrix[:, :3].T @ (point_at(time) - matrix[:, 3])
            disparity = focal_px * baseline / depth
            images.append(draw(WIDTH / 2 + focal_px * x / depth - disparity, HEIGHT / 2 + focal_px * y / depth))
        folder = root / videos.format(clip=clip, eye=eye)
        folder.mkdir(parents=True, exist_ok=True)
        write_video(images, folder / f"{clip}-{eye}_rectified.mp4")
    write_video([Image.new("RGB", (32, 16))], folder / f"{clip}-rectified_equirect.mp4")
    (root / archives).mkdir(parents=True, exist_ok=True)
    timestamps = 66957 + 33367 * np.arange(TIMES)
    np.savez(root / archives / f"{clip}.npz", name=clip, timestamps=timestamps, camera2world=camera2world)
    return root / archives / f"{clip}.npz"


WRITERS = {  # Each with its format and its number of cameras
    point_odyssey: ("pointodyssey", 1),
    spring: ("spring", 2),
    dynamic_replica: ("dynamicreplica", 2),
    multicam: ("multicamvideo", 3),
    stereo4d: ("stereo4d", 2),
}
