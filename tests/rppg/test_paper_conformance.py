"""The paper's formulas against vectors from the CanonicalPhys authors' code. The last test fails if one is unread."""

import pytest
import torch
from safetensors.torch import load_file

from rppg.model.backbones.factorizephys import FactorizePhys
from rppg.model.config import NetworkConfig
from rppg.model.paper import homography, weight
from rppg.model.paper.network import PaperNetwork
from rppg.model.weights import RELEASED_NAMES
from rppg.training import paper_losses
from rppg.training.objective import loss_terms
from vision.training.cli import read_config
from vision.training.tasks import preset_file

pytestmark = pytest.mark.conformance
NAMES = RELEASED_NAMES | {"rppg_head.bias1": "fsam.offset"}


class Vectors:
    """The file's tensors, and a record of which have been asked for."""

    def __init__(self, tensors):
        self.tensors = tensors
        self.unread = set(tensors)

    def __getitem__(self, name):
        self.unread.discard(name)
        return self.tensors[name]

    def variable(self, name):
        return self[name].float().clone().requires_grad_()

    def check(self, name, actual, tolerance=1e-4):
        expected = self[name].double()
        assert actual.numel() == expected.numel()
        assert (actual.double().reshape(expected.shape) - expected).abs().max() <= tolerance * expected.abs().max(), (
            name
        )


@pytest.fixture
def golden(third_party):
    return Vectors(load_file(third_party("rppg/golden/canonicalphys.safetensors")))


def check_homography(golden):
    anchors = golden.variable("homography.anchors")
    matrices = homography.fit_homography(anchors)
    golden.check("homography.matrix", matrices)
    (matrices[:8] * golden["homography.cotangent"]).sum().backward()
    golden.check("homography.grad_anchors", anchors.grad[:8], 5e-3)
    assert anchors.grad.isfinite().all()


def check_chunk_rule(golden):
    for case in ("chunk", "chunk_odd"):
        anchors = golden[f"{case}.anchors"]
        padded = torch.cat([anchors, anchors[:, -1:]], dim=1)
        matrices = homography.chunk_homographies(padded)
        golden.check(f"{case}.per_frame", homography.fit_homography(anchors))
        golden.check(f"{case}.motion", homography.anchor_motion(padded))
        golden.check(f"{case}.held", (matrices == matrices[:, :1]).all(dim=(1, 2, 3)))
        golden.check(f"{case}.matrix", matrices)


def check_warp(golden):
    frames, matrices = golden.variable("warp.frames"), golden.variable("warp.matrix")
    output = homography.warp(frames, matrices, golden["warp.valid"])
    (output * golden["warp.cotangent"]).sum().backward()
    golden.check("warp.output", output)
    golden.check("warp.grad_frames", frames.grad)
    golden.check("warp.grad_matrix", matrices.grad)


def check_weight(golden):
    assert list(weight.MESH_INDICES) == golden["weight.mesh_index"].tolist()
    normals = weight.pixel_normals(golden["weight.vertices"], golden["weight.positions"])
    torch.testing.assert_close(normals, golden["weight.normals"][golden["weight.nearest"].long()])
    golden.check("weight.output", weight.lambertian_weights(normals, golden["weight.rotation"]))
    yaws_deg = torch.atan2(golden["weight.rotation"][:, 0, 2], golden["weight.rotation"][:, 2, 2]).rad2deg()
    torch.testing.assert_close(yaws_deg, golden["weight.angles_deg"][:, 0])
    for name, table in zip(("vertices", "positions"), weight.mean_face_tables(), strict=True):
        golden.check(f"weight.{name}", table, 2e-3)  # Ours are rounded to a tenth of a millimetre.


def check_roi_loss(golden):
    features = golden.variable("roi.features")
    loss = paper_losses.roi_consistency_loss(features).mean()
    loss.backward()
    golden.check("roi.masks", paper_losses.region_masks(13))
    golden.check("roi.loss", loss)
    golden.check("roi.grad_features", features.grad)


def check_pos_loss(golden):
    faces = torch.einsum("bctk,khw->bcthw", golden["pos.traces"], golden["pos.patterns"])
    wave = golden.variable("pos.wave")
    loss = paper_losses.pos_distillation_loss(wave, faces).mean()
    loss.backward()
    colours = paper_losses.region_means(faces)[..., 0]
    golden.check("pos.colours", colours.mT)
    golden.check("pos.teacher", paper_losses.windowed_pos(colours)[:, :-1])
    golden.check("pos.loss", loss)
    golden.check("pos.grad_wave", wave.grad)


def check_pearson_loss(golden):
    wave = golden.variable("pearson.wave")
    loss = paper_losses.pearson_loss(wave, golden["pearson.label"]).mean()
    loss.backward()
    golden.check("pearson.loss", loss)
    golden.check("pearson.grad_wave", wave.grad)


def check_training_step(golden):
    preset = read_config(preset_file("rppg", "paper"))["model"]
    backbone = FactorizePhys(NetworkConfig(**preset["network"]), dropout=0)
    shapes = {name: tensor.shape for name, tensor in backbone.state_dict().items()}
    backbone.load_state_dict({ours: golden[f"total.state.{name}"].view(shapes[ours]) for name, ours in NAMES.items()})
    assert sum(tensor.numel() for tensor in backbone.parameters()) == 52_169
    network = PaperNetwork(backbone)
    network.normals = weight.pixel_normals(golden["weight.vertices"], golden["weight.positions"])
    pulse = torch.nn.functional.pad(golden["total.label"], (1, 0)).cumsum(dim=1)  # The label is its differences.
    for case in ("total.held", "total.moving"):
        track = (golden[f"{case}.{name}"] for name in ("anchors", "rotation", "valid"))
        prediction = network.predict_chunk(golden["total.frames"].float(), *track)
        terms = loss_terms(backbone, prediction, pulse, ["roi", "pos"])
        loss = terms["pearson"] + preset["roi_weight"] * terms["roi"] + preset["pos_weight"] * terms["pos"]
        backbone.zero_grad()
        loss.sum().backward()
        golden.check(f"{case}.wave", prediction.wave, 5e-3)
        golden.check(f"{case}.features_t0", prediction.features[:, :, 0], 5e-3)
        for name, term in (terms | {"loss": loss}).items():
            golden.check(f"{case}.{name}", term)
        for name in (name for name in NAMES if f"{case}.grad.{name}" in golden.tensors):
            golden.check(f"{case}.grad.{name}", backbone.get_parameter(NAMES[name]).grad, 5e-3)


CHECKS = [check for name, check in globals().items() if name.startswith("check_")]


@pytest.mark.parametrize("check", CHECKS)
def test_a_part_gives_the_authors_numbers(check, golden):
    check(golden)


def test_no_vector_is_left_out(golden):
    for check in CHECKS:
        check(golden)
    assert not golden.unread
