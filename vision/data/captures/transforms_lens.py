"""The lens of a frame of transforms.json, as nerfstudio and instant-ngp describe it."""

from collections.abc import Mapping
from typing import Any

from vision.data.captures import fields
from vision.geometry.distortion import FISHEYE, Distortion, distortion_from

_PERSPECTIVE_MODELS = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "PERSPECTIVE")
_FISHEYE_MODELS = ("OPENCV_FISHEYE", "FISHEYE", "SIMPLE_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE")
_LISTED_ORDER = ("k1", "k2", "k3", "k4", "p1", "p2")  # That of nerfstudio's `distortion_params`


def read_lens(entry: Mapping[str, Any]) -> Distortion | None:
    """Return the distortion that a frame's fields state, or None for a pinhole."""
    model = str(entry.get("camera_model") or "OPENCV").strip().upper()
    listed = entry.get("distortion_params")
    if model == "FISHEYE624":
        return distortion_from(fields.finite_numbers(listed, "distortion_params", 12), "RAD_TAN_THIN_PRISM_FISHEYE")
    if entry.get("latlong") is True or entry.get("equirectangular") is True:  # instant-ngp's panoramas
        model = "EQUIRECTANGULAR"
    if model not in (*_PERSPECTIVE_MODELS, *_FISHEYE_MODELS):
        raise ValueError(f"the camera model {model} is not supported; convert the images to perspective views")
    if listed:
        values = fields.finite_numbers(listed, "distortion_params (k1 k2 k3 k4 p1 p2)", len(_LISTED_ORDER))
        entry = dict(entry) | dict(zip(_LISTED_ORDER, values, strict=True))
    k1, k2, k3, k4, p1, p2, k5, k6 = (fields.number(entry, key, 0.0) for key in (*_LISTED_ORDER, "k5", "k6"))
    if model in _FISHEYE_MODELS or entry.get("is_fisheye") is True:
        if p1 or p2:
            return distortion_from([k1, k2, p1, p2, k3, k4], "THIN_PRISM_FISHEYE")
        return distortion_from([k1, k2, k3, k4], FISHEYE)
    is_rational = model == "FULL_OPENCV" or "k5" in entry or "k6" in entry
    if k4 and not is_rational:
        return distortion_from([k1, k2, p1, p2, k3, k4], "POLYNOMIAL")
    return distortion_from([k1, k2, p1, p2, k3, k4, k5, k6])
