"""The guided decoder's loss, which is ours. It supervises the image and the depth of every stage."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fsm.model.decoders.guided.coarse_sweep import CoarseDepth
from fsm.model.decoders.guided.fine_sweep import FineDepth
from fsm.model.decoders.guided.layers import COARSE_STRIDE
from fsm.model.decoders.guided.memory_readout import Readout
from fsm.model.decoders.guided.source_batch import SourceBatch

_COARSE_IMAGE_WEIGHT = 0.2
_READOUT_IMAGE_WEIGHT = 0.15
_SWEEP_DEPTH_WEIGHT = 0.3
_READOUT_DEPTH_WEIGHT = 0.5
_MSE_FLOOR = 1e-4


class Stages(NamedTuple):
    """The results on the way to an image. They may be padded at the bottom and right."""

    sources: SourceBatch
    readout: Readout
    coarse: CoarseDepth
    fine: FineDepth
    table_image: Tensor | None = None


def image_loss(images: Tensor, stages: Stages, true_images: Tensor) -> Tensor:
    """Return the weighted errors of the final images, the coarse sweep's, and the memory's own."""
    small = F.avg_pool2d(true_images, COARSE_STRIDE)
    final = _log_mse(images, true_images)
    coarse = _log_mse(_crop_to(stages.coarse.image, small), small)
    readout = _log_mse(_crop_to(stages.readout.image, small), small)
    loss = final + _COARSE_IMAGE_WEIGHT * coarse + _READOUT_IMAGE_WEIGHT * readout
    if stages.table_image is None:
        return loss
    return loss + memory_loss(_crop_to(stages.table_image, true_images), true_images)


def memory_loss(images: Tensor, true_images: Tensor) -> Tensor:
    """Return the error of a picture that the memory gave alone."""
    return _log_mse(images, true_images)


def depth_loss(stages: Stages, true_inverse_depths: Tensor) -> Tensor:
    """Return the weighted depth errors of the sweeps and the readout. A true inverse depth of 0 is unknown."""
    height, width = (side - side % COARSE_STRIDE for side in true_inverse_depths.shape[-2:])
    inverse_depths = true_inverse_depths[:, None, :height, :width]
    known = (inverse_depths > 0).float()
    far, near = stages.sources.sweep_range[..., None, None, None].unbind(1)
    disparity = ((inverse_depths - far) / (near - far)).clamp(0, 1)

    # The coarse sweep: cross-entropy with labels that split each pixel between its two nearest planes.
    planes = stages.coarse.log_probs.shape[-1]
    index = (disparity * planes - 0.5).clamp(0, planes - 1.001)
    labels = disparity.new_zeros(len(disparity), planes, height, width)
    labels.scatter_(1, index.long(), known * (1 - index.frac()))
    labels.scatter_(1, index.long() + 1, known * index.frac())
    labels = F.avg_pool2d(labels, COARSE_STRIDE)
    coarse = -(labels * _crop_to(stages.coarse.log_probs.movedim(-1, 1), labels)).sum(dim=1).mean()

    # The fine sweep: the expected log(1 + error) of its samples, in pixels of parallax.
    errors = (_crop_to(stages.fine.sample_disparities, known) - disparity).abs()
    errors_px = errors * stages.sources.parallax_px.view(-1, 1, 1, 1)
    fine = (known * _crop_to(stages.fine.probs, known) * torch.log1p(errors_px)).sum(dim=1).mean()

    known_share = F.avg_pool2d(known, COARSE_STRIDE)
    known_disparity = F.avg_pool2d(known * disparity, COARSE_STRIDE)
    readout = (known_share * _crop_to(stages.readout.disparity, labels) - known_disparity).abs().mean()
    return _SWEEP_DEPTH_WEIGHT * coarse + _SWEEP_DEPTH_WEIGHT * fine + _READOUT_DEPTH_WEIGHT * readout


def _log_mse(images: Tensor, true_images: Tensor) -> Tensor:
    """The mean PSNR up to a negative factor, so that hard scenes do not drown out easy ones."""
    return ((images - true_images).square().mean(dim=(1, 2, 3)) + _MSE_FLOOR).log().mean()


def _crop_to(padded: Tensor, truth: Tensor) -> Tensor:
    return padded[..., : truth.shape[-2], : truth.shape[-1]]
