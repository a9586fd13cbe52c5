"""The terms of the training loss, by the paper's formulas or by the reconstructed ones."""

from collections.abc import Collection

import torch
from jaxtyping import Float
from torch import Tensor

from rppg.faces.canonical.template import MESH_ROIS, ROIS
from rppg.model.backbones.base import Backbone
from rppg.model.backbones.beamformer import Beamformer
from rppg.model.backbones.cells import Cells
from rppg.model.records import Prediction
from rppg.training import losses, paper_losses

Terms = dict[str, Float[Tensor, " batch"]]
FIXED_WEIGHTS = {"pearson": 1.0, "peak": 0.1, "confidence": 0.3}


def has_roi_loss(backbone: Backbone) -> bool:
    """Tell whether the backbone has a feature map in which the forehead and the cheeks have known places."""
    return bool(backbone.roi_cells) and backbone.config.warp != "mesh"


def loss_terms(
    backbone: Backbone, prediction: Prediction, pulse: Float[Tensor, "batch frame"], priors: Collection[str]
) -> Terms:
    """Return the `pearson` loss, which is 0 for a clip without a label, and `roi` and `pos` if they are in `priors`."""
    compute = _paper_terms if backbone.config.formulas == "paper" else _reconstructed_terms
    with torch.autocast(pulse.device.type, enabled=False):
        terms = compute(backbone, prediction, pulse, priors)
    return terms | {"pearson": pulse.any(dim=1) * terms["pearson"]}


def pool_terms(backbone: Beamformer, cells: Cells, pulse: Float[Tensor, "batch step"]) -> Terms:
    """Return the terms for clips of the pool. There, a label of 0 means that the clip has no pulse."""
    with torch.autocast(pulse.device.type, enabled=False):
        wave = backbone.combine(cells)[:, : pulse.shape[1]]
        alive = pulse.any(dim=1)
        terms = {"pearson": alive * (1 - losses.pearson(wave, pulse)), "peak": alive * losses.peak_loss(wave, pulse)}
        return terms | {"confidence": losses.confidence_loss(wave, pulse)}


def _paper_terms(_: Backbone, prediction: Prediction, pulse: Tensor, priors: Collection[str]) -> Terms:
    wave, label = map(paper_losses.standardize_batch, (prediction.wave, pulse.diff(dim=1)))
    terms = {"pearson": paper_losses.pearson_loss(wave, label)}
    if "roi" in priors:
        terms["roi"] = paper_losses.roi_consistency_loss(prediction.features.to(wave.dtype))
    if "pos" in priors:
        terms["pos"] = paper_losses.pos_distillation_loss(wave, prediction.faces.transpose(1, 2))
    return terms


def _reconstructed_terms(backbone: Backbone, prediction: Prediction, pulse: Tensor, priors: Collection[str]) -> Terms:
    wave, features, faces, facing = prediction
    terms = {"pearson": 1 - losses.pearson(wave, pulse[:, :-1])}
    if backbone.config.backbone == "beamformer":
        terms["peak"] = pulse.any(dim=1) * losses.peak_loss(wave, pulse[:, :-1])
    if "roi" in priors:
        terms["roi"] = losses.roi_consistency_loss(features, facing, backbone.roi_cells)
    if "pos" in priors:
        weights, rois = (torch.ones_like(facing), MESH_ROIS) if backbone.config.warp == "mesh" else (facing, ROIS)
        terms["pos"] = losses.pos_distillation_loss(wave, faces, weights, rois)
    return terms
