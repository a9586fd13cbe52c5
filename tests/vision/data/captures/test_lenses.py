"""Every camera model of COLMAP, against pycolmap's own projection, and the lenses of transforms.json."""

import numpy as np
import pycolmap
import pytest

from tests import captures
from tests.captures import edit_json, write_images, write_json
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture
from vision.data.captures.manifest import to_manifest
from vision.geometry.distortion import Distortion

MODELS = [name for name in pycolmap.CameraModelId.__members__ if name not in ("INVALID", "EQUIRECTANGULAR")]
SIZE_HW = 48, 64


def colmap_camera(model):
    """Make a wide camera in which every parameter has a value of its own."""
    camera = pycolmap.Camera.create_from_model_name(1, model, 40, *SIZE_HW[::-1])
    known = {"f": 40, "fx": 40, "fy": 42, "cx": 31, "cy": 25, "w": 64, "h": 48, "omega": 0.9, "alpha": 0.6, "beta": 1.1}
    names = camera.params_info.replace(" ", "").split(",")
    camera.params = [
        known.get(name, (-1) ** index * 0.2 / index) if index else known[name] for index, name in enumerate(names)
    ]
    return camera


def write_model(camera, truth, root, kind):
    model = pycolmap.Reconstruction()
    model.add_camera_with_trivial_rig(camera)
    for index, (name, pose) in enumerate(zip(truth.names, np.linalg.inv(truth.poses), strict=True)):
        image = pycolmap.Image(name=name, camera_id=1, image_id=index + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose[:3]))
    (root / "sparse").mkdir()
    getattr(model, f"write_{kind}")(root / "sparse")
    write_images(truth, root / "images")


def pinhole_rays(intrinsics_px):
    fx, fy, cx, cy = intrinsics_px
    x, y = np.meshgrid((np.arange(SIZE_HW[1]) + 0.5 - cx) / fx, (np.arange(SIZE_HW[0]) + 0.5 - cy) / fy)
    return np.stack([x, y, np.ones_like(x)], axis=-1).reshape(-1, 3)


def read_at(frame):
    """Return where in the stored image each undistorted pixel is read, with centres at half-integers."""
    lens = frame.distortion or Distortion((0, 0, 0, 0))
    return np.stack(lens.source_pixels(SIZE_HW, frame.intrinsics_px), axis=-1).reshape(-1, 2) + 0.5


@pytest.mark.parametrize("kind", ["binary", "text"])
@pytest.mark.parametrize("model", MODELS)
def test_pixels_are_read_where_colmap_projects_their_rays(model, kind, truth, tmp_path):
    camera = colmap_camera(model)
    write_model(camera, truth, tmp_path, kind)
    capture = load_capture(tmp_path)
    frame = capture.frames[0]
    np.testing.assert_allclose(read_at(frame), camera.img_from_cam(pinhole_rays(frame.intrinsics_px)), atol=1e-3)
    again = load_capture(write_json(tmp_path / "again.json", to_manifest(capture)))
    assert again.frames[0].distortion == frame.distortion


@pytest.mark.parametrize("kind", ["binary", "text"])
def test_panoramas_are_refused_by_name(kind, truth, tmp_path):
    write_model(colmap_camera("EQUIRECTANGULAR"), truth, tmp_path, kind)
    with pytest.raises(InputError, match="EQUIRECTANGULAR is not supported"):
        load_capture(tmp_path)


@pytest.mark.parametrize("kind", ["binary", "text"])
def test_each_camera_of_a_colmap_rig_has_its_own_pose(kind, truth, tmp_path):
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=4, num_points3D=9)
    model = pycolmap.synthesize_dataset(options)
    (tmp_path / "sparse").mkdir()
    getattr(model, f"write_{kind}")(tmp_path / "sparse")
    expected = {f"images/{image.name}": image.cam_from_world().inverse().matrix() for image in model.images.values()}
    write_images(truth, tmp_path, [name.removeprefix("images/") for name in expected])
    capture = load_capture(next((tmp_path / "sparse").glob("rigs.*")))
    assert (len(capture.frames), capture.warnings) == (8, ())
    for frame in capture.frames:
        np.testing.assert_allclose(frame.world_from_camera[:3], expected[f"images/{frame.stored.path.name}"], atol=1e-6)


def lens_of(fields, truth, folder):
    edit_json(captures.transforms(truth, folder), lambda content: content.update(fields))
    return load_capture(folder).frames[0]


@pytest.mark.parametrize("fields", [{"k1": 0.1, "k4": 0.5}, {"distortion_params": [0.1, 0, 0, 0.5, 0, 0]}])
def test_the_k4_of_nerfstudio_multiplies_the_eighth_power(fields, truth, tmp_path):
    frame = lens_of(fields, truth, tmp_path)
    points = pinhole_rays(frame.intrinsics_px)[:, :2]
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    expected = points * (1 + 0.1 * radii**2 + 0.5 * radii**8) * frame.intrinsics_px[:2] + frame.intrinsics_px[2:]
    np.testing.assert_allclose(read_at(frame), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("fields", "model", "coefficients"),
    [
        ({"distortion_params": [1, 2, 3, 0, 5, 6]}, "OPENCV", (1, 2, 5, 6, 3)),
        ({"camera_model": "FULL_OPENCV", "k4": 4}, "OPENCV", (0, 0, 0, 0, 0, 4, 0, 0)),
        ({"camera_model": "OPENCV_FISHEYE", "distortion_params": [1, 2, 3, 4, 0, 0]}, "OPENCV_FISHEYE", (1, 2, 3, 4)),
        ({"camera_model": "OPENCV_FISHEYE", "k4": 4, "p1": 5}, "THIN_PRISM_FISHEYE", (0, 0, 5, 0, 0, 4, 0, 0)),
        ({"is_fisheye": True, "k4": 4}, "OPENCV_FISHEYE", (0, 0, 0, 4)),
        (
            {"camera_model": "FISHEYE624", "distortion_params": [*range(12)]},
            "RAD_TAN_THIN_PRISM_FISHEYE",
            (*range(12),),
        ),
    ],
)
def test_lenses_of_transforms(fields, model, coefficients, truth, tmp_path):
    assert lens_of(fields, truth, tmp_path).distortion == Distortion(coefficients, model)


def test_a_list_of_coefficients_in_another_order_is_refused(truth, tmp_path):
    with pytest.raises(InputError, match=r"distortion_params \(k1 k2 k3 k4 p1 p2\) has 5 values"):
        lens_of({"distortion_params": [0.1] * 5}, truth, tmp_path)
