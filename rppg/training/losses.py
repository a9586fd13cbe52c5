"""Our losses: those reconstructed from the abstract of CanonicalPhys, and two for the beamformer."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from rppg.faces.canonical.template import FPS, ROIS, Patch
from rppg.model.backbones.base import Bvp, Features, PixelWeights
from rppg.signal.classical import pos, pos_coverage
from rppg.signal.filters import band_pass
from rppg.signal.rate import RATES_BPM, decibels, signal_fraction, window_spectra

Faces = Float[Tensor, "batch frame 3 72 72"]
PerClip = Float[Tensor, " batch"]
_BAND_HZ = (0.7, 3.0)
_MAX_SHIFT = 4  # frames
_EPSILON = 1e-6
_SPECTRUM_LENGTH = 20 * FPS
_RATES_HZ = (0.6, 3.4)
_HOPELESS = 0.02  # Bounds the loss of a clip whose pulse cannot be found.


def pearson(first: Float[Tensor, "*batch step"], second: Float[Tensor, "*batch step"]) -> Float[Tensor, " *batch"]:
    """Return Pearson's r along time. FactorizePhys's released loss runs along the batch, and is constant for one."""
    first = first - first.mean(dim=-1, keepdim=True)
    second = second - second.mean(dim=-1, keepdim=True)
    return F.cosine_similarity(first, second, dim=-1, eps=_EPSILON)


def peak_loss(bvp: Bvp, pulse: Bvp) -> PerClip:
    """Return the cross-entropy of the signal's sharpened spectrum at the pulse's rate, where it should peak."""
    length = max(_SPECTRUM_LENGTH, bvp.shape[1])
    first, end = (round(hz * length / FPS) for hz in _RATES_HZ)
    own, true = (torch.fft.rfft(row - row.mean(dim=1, keepdim=True), length)[:, first:end] for row in (bvp, pulse))
    near = (torch.arange(end - first, device=bvp.device) - true.abs().argmax(dim=1, keepdim=True)).abs() <= 1
    weights = F.normalize(torch.view_as_real(own).square().sum(dim=-1)).square()
    return -torch.log((weights * near).sum(dim=1) + _HOPELESS)


def confidence_loss(bvp: Bvp, pulse: Bvp) -> PerClip:
    """Return the cross-entropy between the signal's size and its correlation with the pulse, which is 0 without one."""
    sizes = bvp.square().mean(dim=1).sqrt().clamp(_EPSILON, 1 - _EPSILON)
    targets = pearson(bvp, pulse).detach().clamp(0, 1)
    return F.binary_cross_entropy(sizes, targets, reduction="none")


def roi_consistency_loss(features: Features, lambertian: PixelWeights, roi_cells: Sequence[Patch]) -> PerClip:
    """Return Σ qᵢqⱼ (1 − rᵢⱼ) / Σ qᵢqⱼ over the pairs of ROIs, because all skin pulses in one phase.

    rᵢⱼ correlates two ROIs' band-passed features, and qᵢ is an ROI's mean Lambertian weight. The ROIs share flicker
    and motion too, so this must never be the only loss.
    """
    traces = [_crop(features, cells).mean(dim=(-2, -1), dtype=lambertian.dtype) for cells in roi_cells]
    traces = [trace @ _band_pass_matrix(trace.shape[-1]).to(trace) for trace in traces]
    visibility = [_crop(lambertian.detach(), roi).mean(dim=(1, 2, 3)) for roi in ROIS]
    pairs = list(combinations(range(len(ROIS)), 2))
    weights = torch.stack([visibility[i] * visibility[j] for i, j in pairs])
    disagreement = torch.stack([1 - pearson(traces[i], traces[j]).mean(dim=1) for i, j in pairs])
    return (weights * disagreement).sum(dim=0) / (weights.sum(dim=0) + _EPSILON)


def pos_distillation_loss(bvp: Bvp, faces: Faces, lambertian: PixelWeights, rois: Sequence[Patch] = ROIS) -> PerClip:
    """Return confidence · (1 − r) with POS, at the best small shift, so that POS does not fight the label's phase."""
    teacher, confidence = pos_teacher(faces, lambertian, rois)
    shifted_teachers = teacher.to(bvp)[:, :-1].unfold(1, bvp.shape[-1] - 2 * _MAX_SHIFT, 1)
    correlations = pearson(bvp[:, None, _MAX_SHIFT:-_MAX_SHIFT], shifted_teachers)
    return confidence.to(bvp) * (1 - correlations.amax(dim=1))


@torch.no_grad()
def pos_teacher(
    faces: Faces, lambertian: PixelWeights, rois: Sequence[Patch] = ROIS
) -> tuple[Float[Tensor, "batch frame"], PerClip]:
    """Return minus POS of the ROIs, which rises as a contact PPG does, and the confidence sigmoid(SNR / 2 dB)."""
    weights = lambertian[:, :, None] + _EPSILON
    totals = torch.stack([(_crop(faces, roi) * _crop(weights, roi)).sum(dim=(-2, -1)) for roi in rois])
    areas = torch.stack([_crop(weights, roi).contiguous().sum(dim=(-2, -1)) for roi in rois])
    colours = (totals.sum(dim=0) / areas.sum(dim=0)).cpu().double().numpy()
    # Fewer of POS's windows reach the ends, and in a short chunk that would fade most of the signal.
    bvps = np.stack([-band_pass(pos(trace) / pos_coverage(len(trace)), _BAND_HZ) for trace in colours])
    snr_db = [
        decibels(signal_fraction(spectra, RATES_BPM[spectra.power.argmax(axis=1)])).mean()
        for spectra in map(window_spectra, bvps)
    ]
    return torch.from_numpy(bvps / (bvps.std(axis=1, keepdims=True) + 1e-12)), (torch.tensor(snr_db) / 2).sigmoid()


def _crop(values: Tensor, patch: Patch) -> Tensor:
    return values[..., patch.top : patch.bottom, patch.left : patch.right]


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _band_pass_matrix(steps: int) -> Float[Tensor, "step step"]:
    return torch.from_numpy(band_pass(np.eye(steps), _BAND_HZ).T.copy())
