"""What CanonicalPhys puts in front of its backbone."""

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rppg.faces.canonical import framing
from rppg.faces.canonical.homography import ANCHORS, canonical_frames
from rppg.faces.canonical.lambertian import lambertian_weights
from rppg.faces.canonical.mesh import MeshWarper
from rppg.faces.mean_face import frontal_positions
from rppg.model import canonicalphys
from rppg.model.backbones.base import frame_differences
from rppg.model.backbones.factorizephys import FactorizePhys
from rppg.model.canonicalphys import CanonicalPhys
from rppg.model.config import NetworkConfig
from rppg.model.records import Track


def track(landmarks, boxes, yaws_deg):
    return Track(landmarks, boxes, yaws_deg, torch.eye(3).expand(*yaws_deg.shape, 3, 3), yaws_deg.isfinite())


def landmarks_px(count):
    return torch.from_numpy(30 * frontal_positions() + [36, 28]).float() + torch.randn(1, count, 29, 2)


@pytest.mark.parametrize("warp", ["homography", "similarity", "box", "mesh"])
@pytest.mark.parametrize("lambertian", [True, False])
def test_gradients_reach_just_what_the_switches_use(warp, lambertian):
    network = CanonicalPhys(FactorizePhys(NetworkConfig(warp, lambertian)), samples=1)
    inputs = [255 * torch.rand(1, 4, 3, 72, 72), landmarks_px(4), landmarks_px(4)[:, :, :4], 30 * torch.randn(1, 4)]
    frames, *rest = (tensor.requires_grad_() for tensor in inputs)
    network(frames, track(*rest)).wave.square().sum().backward()
    reached = [
        tensor.grad is not None and bool(tensor.grad.any() and tensor.grad.isfinite().all()) for tensor in inputs
    ]
    assert reached == [True, warp != "box", warp == "box", lambertian and warp != "mesh"]


def test_the_differentiable_mesh_warp_equals_that_of_inference():
    frame = cv2.GaussianBlur(np.random.default_rng(0).integers(255, size=(60, 80, 3), dtype=np.uint8), (0, 0), 1)
    landmarks = landmarks_px(1)
    face = canonicalphys.mesh_frames(torch.from_numpy(frame).movedim(-1, 0)[None, None], landmarks)[0, 0]
    np.testing.assert_allclose(face.movedim(0, -1), MeshWarper()(frame, landmarks[0, 0].double().numpy()), atol=1.5)


def test_the_lambertian_weight_turns_no_movement_into_signal():
    still = 255 * torch.rand(1, 3, 1, 72, 72).expand(-1, -1, 4, -1, -1)
    weights = canonicalphys.lambertian_weights(torch.tensor([[0.0, 20, 40, 60]]))
    assert FactorizePhys().eval().features(still, weights).abs().max() == 0


def test_a_frame_difference_is_weighted_by_the_later_frame_with_a_floor():
    frames = torch.tensor([10.0, 30, 70, 170]).view(1, 1, 4, 1, 1)
    weights = torch.tensor([0.3, 0, 0.5, 1]).view(1, 4, 1, 1)
    # 20 · 0.1, 40 · (0.1 + 0.9 · 0.5) and 100 · 1
    assert frame_differences(frames, weights).flatten().tolist() == pytest.approx([2, 22, 100])


def test_the_differentiable_lambertian_weight_equals_that_of_inference():
    weights = canonicalphys.lambertian_weights(torch.tensor([0, 60, -25, torch.nan], dtype=torch.float64))
    np.testing.assert_allclose(weights, lambertian_weights(np.array([0, 60, -25, 0])), atol=1e-12)


@torch.no_grad()
def test_the_differentiable_similarity_equals_that_of_inference():
    frames = 255 * torch.rand(1, 3, 3, 72, 72)
    anchors = torch.from_numpy(ANCHORS).float() + 2 * torch.randn(1, 3, 4, 2)
    faces = CanonicalPhys(FactorizePhys(NetworkConfig("similarity")), samples=1)(
        frames, track(anchors, anchors, torch.zeros(1, 3))
    ).faces
    points = torch.from_numpy(framing.similarity_points(anchors.numpy())).float()
    assert_close(faces, canonical_frames(frames, points, samples=1), atol=0.1, rtol=0)
