"""The script that runs pycolmap, in a process of its own: on macOS it cannot share one with PyTorch.

It imports nothing of this package. It is given a folder with `job.json` and the images, prints a line for each step of
its progress, and leaves `result.npz` there.
"""

import json
import math
import os
import sys
import threading
from itertools import combinations, count
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from numpy.typing import NDArray

_MAX_FEATURES = 2048
_ENOUGH_FEATURES = 400
_IMAGES_PER_STEP = 8
_PAIRS_PER_STEP = 100
_NEIGHBOURS = 8
_MAX_EXHAUSTIVE = 20
_VOTERS = 20_000  # Of all images together
_MAX_STRETCH = 1.03
_MAX_TURNING = 0.9  # From a camera that only turns, the mapper can make up a model with any angles.


def main(folder: Path) -> None:
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    lenses = json.loads((folder / "job.json").read_text())
    names = sorted(name for lens in lenses for name in lens["names"])
    database = folder / "features.db"
    for lens in lenses:
        _extract(database, lens, len(names))
    _match(database, names)
    turning = _turning_fraction(database)
    model = None if turning > _MAX_TURNING else _largest_model(database, len(names))
    np.savez(folder / "result.npz", turning=turning, **(_arrays(model) if model else {}))


def _report(stage: str, steps: int, total: int) -> None:
    print(json.dumps([stage, steps, total]), flush=True)


def _extract(database: Path, lens: dict[str, Any], total: int) -> None:
    """Find the features of the images that share one lens."""
    height, width = lens["size_hw"]
    reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL")
    if lens["focal_px"]:
        reader.camera_params = f"{lens['focal_px']},{width / 2},{height / 2},0"
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features = _MAX_FEATURES
    options.sift.first_octave = _first_octave(database.parent, lens["names"])
    for start in range(0, len(lens["names"]), _IMAGES_PER_STEP):
        names = lens["names"][start : start + _IMAGES_PER_STEP]
        pycolmap.extract_features(database, database.parent, names, pycolmap.CameraMode.SINGLE, reader, options)
        with pycolmap.Database.open(database) as opened:
            reader.existing_camera_id = max(camera.camera_id for camera in opened.read_all_cameras())
        _report("Finding features", len(names), total)


def _first_octave(folder: Path, names: list[str]) -> int:
    """Return −1, for SIFT to double the images first, only if some have too few features. That is much slower."""
    options = pycolmap.FeatureExtractionOptions()
    options.sift.first_octave = 0
    database = folder / f"{names[0]}.db"
    pycolmap.extract_features(database, folder, names[:: len(names) // 4 + 1], extraction_options=options)
    with pycolmap.Database.open(database) as opened:
        counts = [opened.num_keypoints_for_image(image.image_id) for image in opened.read_all_images()]
    return 0 if min(counts) >= _ENOUGH_FEATURES else -1


def _match(database: Path, names: list[str]) -> None:
    pairs = combinations(range(len(names)), 2) if len(names) <= _MAX_EXHAUSTIVE else _likely_pairs(database, names)
    lines = [f"{names[first]} {names[second]}\n" for first, second in pairs]
    pairing = pycolmap.ImportedPairingOptions(match_list_path=database.with_name("pairs.txt"))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    for start in range(0, len(lines), _PAIRS_PER_STEP):
        batch = lines[start : start + _PAIRS_PER_STEP]
        Path(pairing.match_list_path).write_text("".join(batch))
        pycolmap.match_image_pairs(database, pairing_options=pairing, verification_options=verification)
        _report("Matching", len(batch), len(lines))


def _likely_pairs(database: Path, names: list[str]) -> list[tuple[int, int]]:
    """Pair each image with the next, and with those that its coarsest features vote for."""
    with pycolmap.Database.open(database) as opened:
        ids = {image.name: image.image_id for image in opened.read_all_images()}
        voters = [_coarsest(opened, ids[name], _VOTERS // len(names)) for name in names]
    owners = np.repeat(np.arange(len(names)), [len(rows) for rows in voters])
    everyone = np.concatenate(voters)
    votes = np.zeros((len(names), len(names)))
    for image, rows in enumerate(voters):
        likeness = rows @ everyone.T
        likeness[:, owners == image] = 0
        for rank in range(1, 5) if len(rows) else ():
            nearest = likeness.argmax(axis=1)
            likeness[np.arange(len(rows)), nearest] = 0
            np.add.at(votes[image], owners[nearest], 1 / rank)
    favourites = np.argsort(-(votes + votes.T), axis=1, kind="stable")[:, :_NEIGHBOURS].tolist()
    pairs = {(min(image, other), max(image, other)) for image, others in enumerate(favourites) for other in others}
    pairs |= {(image, image + 1) for image in range(len(names) - 1)}
    return sorted((first, second) for first, second in pairs if first != second)


def _coarsest(database: pycolmap.Database, image_id: int, limit: int) -> NDArray[np.float32]:
    """Return the descriptors of an image's largest features, which best survive a change of viewpoint."""
    shapes = database.read_keypoints(image_id)[:, 2:]
    descriptors = np.asarray(database.read_descriptors(image_id).data, np.float32).reshape(-1, 128)
    return descriptors[np.argsort(-np.square(shapes).sum(axis=1))[:limit]]


def _turning_fraction(database: Path) -> float:
    """Of the pairs of images that match, return the fraction that differ by a mere turn."""
    with pycolmap.Database.open(database) as opened:
        cameras = {image.image_id: opened.read_camera(image.camera_id) for image in opened.read_all_images()}
        pairs = [pair for pair in zip(*opened.read_two_view_geometries(), strict=True) if len(pair[1].inlier_matches)]
    known = pycolmap.TwoViewGeometryConfiguration
    planar = {int(kind) for kind in (known.PLANAR, known.PANORAMIC, known.PLANAR_OR_PANORAMIC, known.WATERMARK)}
    turns = [
        int(geometry.config) in planar and _is_turn(geometry.H, *map(cameras.get, pycolmap.pair_id_to_image_pair(pair)))
        for pair, geometry in pairs
    ]
    return sum(turns) / max(1, len(turns))


def _is_turn(homography: Any, *cameras: Any) -> bool:
    """Tell whether a homography is a rotation for some focal length. That of a flat scene from two places is not."""

    def calibration(camera: Any, focal: float) -> NDArray[np.float64]:
        focal_px = focal * max(camera.width, camera.height)
        return np.array([[focal_px, 0, camera.width / 2], [0, focal_px, camera.height / 2], [0, 0, 1]])

    first, second = cameras
    focals = np.geomspace(0.3, 6, 200)
    turns = [np.linalg.solve(calibration(second, focal), homography @ calibration(first, focal)) for focal in focals]
    return bool(np.linalg.cond(turns).min() < _MAX_STRETCH)


def _largest_model(database: Path, total: int) -> pycolmap.Reconstruction | None:
    options = pycolmap.IncrementalPipelineOptions(min_model_size=3, max_num_models=3, random_seed=0)
    options.extract_colors = False
    # Bundle adjustment is most of the time, and the defaults repeat it far more often than the result needs.
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.5
    options.ba_global_max_refinements = 2
    options.ba_global_function_tolerance = 1e-5
    options.ba_local_max_refinements = 1
    options.ba_local_function_tolerance = 1e-3
    models = pycolmap.incremental_mapping(
        database, database.parent, database.parent, options, next_image_callback=lambda: _report("Placing", 1, total)
    )
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def _arrays(model: pycolmap.Reconstruction) -> dict[str, Any]:
    """Return the fields of a `Solution` but its times, and the parallax. An image's name is its number."""
    images = sorted(map(model.image, model.reg_image_ids()), key=lambda image: image.name)
    point_rows = dict(zip(model.points3D, count()))
    lenses = []
    observers = []
    observed = []
    for row, image in enumerate(images):
        camera = model.camera(image.camera_id)
        focal_px, cx, cy, radial = camera.params
        long_side = max(camera.width, camera.height)
        lenses.append([focal_px / long_side, radial])
        for feature in image.get_observation_points2D():
            observers.append([row, point_rows[feature.point3D_id]])
            observed.append((feature.xy - [cx, cy]) / long_side)
    return {
        "numbers": [int(Path(image.name).stem) for image in images],
        "world_from_camera": [[*image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]] for image in images],
        "lenses": lenses,
        "points": [point.xyz for point in model.points3D.values()],
        "observers": observers,
        "observed": observed,
        "parallax_deg": _median_parallax_deg(model),
    }


def _median_parallax_deg(model: pycolmap.Reconstruction) -> float:
    centres = {number: model.image(number).projection_center() for number in model.reg_image_ids()}
    angles = []
    for point in model.points3D.values():
        rays = np.array([centres[element.image_id] for element in point.track.elements]) - point.xyz
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        angles.append(math.acos(min(1, (rays @ rays.T).min())))
    return math.degrees(np.median(angles)) if angles else 0


def _exit_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    main(Path(sys.argv[1]))
