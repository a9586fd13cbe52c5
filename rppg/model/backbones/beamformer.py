"""A learnt beamformer, which is ours. Its BVP signal is a weighted sum of the cells' colour traces.

The network never draws a wave. For each cell, band and half second, it looks at the traces' covariances and chooses
weights: one set that points at the pulse, and several that catch only noise. What the noise channels explain of the
first is subtracted by least squares, as in the generalised sidelobe canceller of Griffiths and Jim (1982). A second
round does it again, knowing which cells agreed with the first result.

The signal's standard deviation is the network's confidence: the correlation with the true pulse that it expects.
"""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from rppg.faces.canonical.template import FPS
from rppg.model.backbones.base import Backbone, Bvp, Features, Frames, PixelWeights
from rppg.model.backbones.cells import BLOCK, CELLS, LOOKS, TRACES, Cells, smooth_blocks, summarize_cells
from rppg.model.config import NetworkConfig

Windows = Float[Tensor, "batch block band cell trace sample"]  # Each spans two blocks, at half the frame rate.
Waves = Float[Tensor, "batch block band sample"]
States = Float[Tensor, "batch block cell width"]

_CROSSOVERS_HZ = ((0.3, 0.65), (1.0, 1.45), (1.9, 2.6), (3.5, 4.5), (5.5, 7.0))  # where one band gives way to the next
_BANDS = len(_CROSSOVERS_HZ) - 1
_REACH = 3 * BLOCK  # of the filters, in frames
_WIDTH = 48
_ROUNDS = 2
_MAX_STEP = 5  # in mean steps of the same cell
_MIN_VARIANCE = 1e-6
_MIN_LOGIT = -14  # of the confidence. Below it, the signal would round to 0.
# From red, green, blue and the two shifts to brightness, the pulse's chrominance, warmth and the shifts
_BASIS = np.array([[1, 1, 1, 0, 0], [1.5, -3, 1.5, 0, 0], [1.5, 0, -1.5, 0, 0], [0, 0, 0, 3, 0], [0, 0, 0, 0, 3]]) / 3
# Where training starts, in that basis: the pulse, two colours that a typical pulse leaves alone, and the shifts
_FIRST_BEAMS = ((0, 1, 0, 0, 0), (0.6, 1, 0, 0, 0), (0, -0.3, 1, 0, 0), (0, 0, 0, 1, 0), (0, 0, 0, 0, 1))
_BEAMS = len(_FIRST_BEAMS)
_PAIRS = TRACES * (TRACES - 1) // 2


class Beamformer(Backbone):
    """It finds its own weight for each part of the face, so it takes no Lambertian weights and has no ROI loss."""

    roi_cells = ()

    def __init__(self, config: NetworkConfig, dropout: float = 0) -> None:
        super().__init__(config, dropout)
        self.embed = nn.Linear(LOOKS + 3 + _BANDS * (TRACES + _PAIRS), _WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(CELLS, _WIDTH))
        self.agreements = nn.ModuleList(nn.Linear(2 * _BANDS * TRACES, _WIDTH) for _ in range(_ROUNDS - 1))
        self.rounds = nn.ModuleList(_Round() for _ in range(_ROUNDS))
        self.judge = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
        self.filters: Tensor
        self.interpolator: Tensor
        self.register_buffer("filters", _band_filters(), persistent=False)
        self.register_buffer("interpolator", _interpolator(), persistent=False)

    def features(self, frames: Frames, weights: PixelWeights | None = None) -> Features:
        with torch.autocast(frames.device.type, enabled=False):  # A null is deeper than half precision allows.
            return self.combine(summarize_cells(frames))[:, None, : frames.shape[2] - 1, None, None]

    def bvp(self, features: Features) -> Bvp:
        return features.flatten(1)

    def combine(self, cells: Cells) -> Bvp:
        """Return the BVP signal of a clip's cells, for whole blocks."""
        windows = self._band_windows(cells.steps)
        variances = smooth_blocks(windows.square().mean(dim=-1)) + _MIN_VARIANCE
        states = self.embed(_describe(windows, variances, cells.looks)) + self.places
        states, waves, verdicts = self.rounds[0](states, windows, variances)
        for embed, next_round in zip(self.agreements, self.rounds[1:], strict=True):
            states = states + embed(_agreement(windows, variances, waves))
            states, waves, verdicts = next_round(states, windows, variances)
        wave = self._join(waves.sum(dim=2))
        # This is a sigmoid. ONNX Runtime's own has no digits left near 0.
        confidence: Tensor = 1 / (1 + (-self.judge(verdicts.mean(dim=1)).clamp(min=_MIN_LOGIT)).exp())
        return confidence * wave * (wave.square().mean(dim=1, keepdim=True) + 1e-12).rsqrt()

    def _band_windows(self, steps: Float[Tensor, "batch cell trace step"]) -> Windows:
        """Clip sudden jumps, add the steps up within each band, and cut the result into tapered windows."""
        sizes = steps[:, :, :3].square().sum(dim=2, keepdim=True)
        limits = (_MAX_STEP * (sizes + _MIN_VARIANCE).sqrt().mean(dim=-1, keepdim=True)).square()
        steps = steps.new_tensor(_BASIS) @ (steps * (1 + (sizes / limits).square()) ** -0.25)
        steps = (steps - steps.mean(dim=-1, keepdim=True)).flatten(0, 2)[:, None]
        bands = F.conv1d(F.pad(steps, (_REACH + BLOCK // 2, _REACH + BLOCK // 2 - 1)), self.filters, stride=2)
        halves = bands.reshape(-1, CELLS, TRACES, _BANDS, bands.shape[-1] // (BLOCK // 2), BLOCK // 2)
        halves = halves.permute(0, 4, 3, 1, 2, 5)
        return torch.cat([halves[:, :-1], halves[:, 1:]], dim=-1) * _taper(steps)

    def _join(self, waves: Float[Tensor, "batch block sample"]) -> Bvp:
        """Add the overlapping windows, and return to the full frame rate."""
        early, late = (waves * _taper(waves)).split(BLOCK // 2, dim=-1)
        joined = (F.pad(early, (0, 0, 0, 1)) + F.pad(late, (0, 0, 1, 0))).flatten(1)
        wave = F.conv_transpose1d(joined[:, None], self.interpolator, stride=2)[:, 0]
        return wave[:, BLOCK // 2 + BLOCK : -(BLOCK // 2 + BLOCK - 1)]


class _Round(nn.Module):
    """Lets each cell see the rest of the face and of the clip, forms the beams, and cancels the noise."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.face, self.whole, self.clip = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.update = nn.Linear(_WIDTH, _WIDTH)
        self.steer = nn.Linear(_WIDTH, _BANDS * _BEAMS * (1 + TRACES))
        self.ridge = nn.Linear(_WIDTH, _BANDS * _BEAMS)
        self.review = nn.Linear(_WIDTH + 3 * _BANDS, _WIDTH)
        self.gain = nn.Linear(_WIDTH, _BANDS)
        self.local_pooling = nn.Parameter(3 * torch.eye(_BANDS) - 3)  # How much each band learns from each other one
        self.clip_pooling = nn.Parameter(3 * torch.eye(_BANDS) - 3)
        for layer in (self.steer, self.ridge, self.gain):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, states: States, windows: Windows, variances: Tensor) -> tuple[States, Waves, Tensor]:
        """Return the new states, each band's signal, and a vector for each block on how well that went."""
        active = F.relu(states)
        whole_face = active.mean(dim=2, keepdim=True)
        context = self.face(whole_face) + self.whole(whole_face.mean(dim=1, keepdim=True))
        context = context + self.clip(active.mean(dim=1, keepdim=True))
        states = states + self.update(F.relu(self.own(active) + context))
        summary = F.relu(states).mean(dim=2)

        # The outputs are in the order (batch, block, band, beam, output, cell), as a softmax is faster along the last.
        outputs = self.steer(states).transpose(-1, -2).unflatten(2, (_BANDS, _BEAMS, -1))
        shares = (outputs[..., :1, :] - variances[..., 1].log()[:, :, :, None, None]).softmax(dim=-1)
        weights = shares * (outputs[..., 1:, :] + states.new_tensor(_FIRST_BEAMS)[..., None])
        beams = weights.transpose(-1, -2).flatten(-2) @ windows.flatten(3, 4)
        waves = self._cancel(beams, self.ridge(summary).unflatten(2, (_BANDS, _BEAMS)))

        before, after = (smooth_blocks(wave.square().mean(dim=-1)) + 1e-9 for wave in (beams[..., 0, :], waves))
        levels = torch.cat([before, after, after.mean(dim=1, keepdim=True).expand_as(after)], dim=2).log() / 4 + 2
        verdicts = F.relu(self.review(torch.cat([summary, levels], dim=2)))
        gains = self.gain(verdicts).clamp(-8, 8).exp() * after.sum(dim=2, keepdim=True).rsqrt()
        return states, waves * gains[..., None], verdicts

    def _cancel(self, beams: Float[Tensor, "batch block band beam sample"], log_ridges: Tensor) -> Waves:
        """Return the first beam less its ridge regression on the others, by Gaussian elimination."""
        products = beams @ beams.transpose(-1, -2)
        local = torch.einsum("fg,bngij->bnfij", self.local_pooling.exp(), smooth_blocks(smooth_blocks(products)))
        overall = torch.einsum("fg,bngij->bnfij", self.clip_pooling.exp(), products.mean(dim=1, keepdim=True))
        covariances = local + overall
        identity = torch.eye(_BEAMS).to(beams)
        ridges = (log_ridges - 1).clamp(-8, 8).exp() * (covariances * identity).sum(dim=-1) + 1e-9
        covariances = covariances + identity * ridges[..., None]
        for last in range(_BEAMS - 1, 0, -1):
            slopes = covariances[..., :last, last:] / covariances[..., last:, last:]
            beams = beams[..., :last, :] - slopes * beams[..., last:, :]
            covariances = covariances[..., :last, :last] - slopes * covariances[..., last:, :last]
        return beams[..., 0, :]


def _describe(windows: Windows, variances: Tensor, looks: Tensor) -> Float[Tensor, "batch block cell feature"]:
    """Return each cell's looks, its colour beside the face's, and its traces' variances and correlations."""
    scales = variances.rsqrt()
    matrices = smooth_blocks(windows @ windows.transpose(-1, -2)) / BLOCK * scales[..., None] * scales[..., None, :]
    correlations = torch.cat([matrices[..., row, row + 1 :] for row in range(TRACES - 1)], dim=-1)
    statistics = torch.cat([variances.log() / 3 + 2, 2 * correlations], dim=-1).transpose(2, 3).flatten(3)
    tints = (looks[..., :3] - looks[..., :3].mean(dim=(1, 2), keepdim=True)) @ looks.new_tensor(_BASIS[:3, :3].T)
    centred_looks = looks - looks.new_tensor([4.5, 4.5, 4.5, -4, -3])
    return torch.cat([centred_looks, tints * looks.new_tensor([3, 20, 10]), statistics], dim=-1)


def _agreement(windows: Windows, variances: Tensor, waves: Waves) -> Float[Tensor, "batch block cell feature"]:
    """Return each trace's correlation with the BVP signal so far, around each block and over the whole clip."""
    powers = smooth_blocks(waves.square().mean(dim=-1))[..., None, None] + 1e-9
    products = (windows.flatten(3, 4) @ waves[..., None]).reshape_as(variances) / BLOCK
    local = smooth_blocks(products) * (variances * powers).rsqrt()
    overall = 2 * local.mean(dim=1, keepdim=True).expand_as(local)
    return 2 * torch.cat([local, overall], dim=-1).transpose(2, 3).flatten(3)


def _taper(like: Tensor) -> Float[Tensor, " sample"]:
    """Return the sine window. Used before and after the weights, its squares add up to 1."""
    return like.new_tensor(np.sin(np.pi * (np.arange(BLOCK) + 0.5) / BLOCK))


def _band_filters() -> Float[Tensor, "band 1 tap"]:
    """Return filters that take steps between frames to the part of their running sum within each band."""
    hz = (np.arange(1024) + 0.5) / 1024 * FPS / 2
    above = np.sin(np.pi / 2 * np.stack([np.interp(hz, edges, [0, 1]) for edges in _CROSSOVERS_HZ])) ** 2
    omega = 2 * np.pi * hz / FPS
    lags = _REACH - np.arange(2 * _REACH) - 0.5  # A step lies half a frame after the frame with its number.
    taps = (above[:-1] - above[1:]) / (2 * np.sin(omega / 2)) @ np.sin(omega[:, None] * lags) / len(hz)
    return torch.from_numpy(taps * np.kaiser(2 * _REACH, 2)).float()[:, None]


def _interpolator() -> Float[Tensor, "1 1 tap"]:
    """Return the windowed sinc that doubles a sampling rate."""
    offsets = np.arange(-BLOCK, BLOCK + 1)
    return torch.from_numpy(np.sinc(offsets / 2) * np.hanning(len(offsets))).float()[None, None]
