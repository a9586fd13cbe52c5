"""PhysNet (Yu, Li and Zhao, BMVC 2019): the 3-D CNN with a temporal encoder and decoder, of 768,577 parameters."""

import torch.nn.functional as F
from torch import nn

from rppg.faces.canonical.template import Patch
from rppg.model.backbones.base import Backbone, Bvp, Features, Frames, PixelWeights, frame_differences
from rppg.model.config import NetworkConfig

_TIME_POOLING = 4


class PhysNet(Backbone):
    """It reads standardised differences of frames, as in the rPPG-Toolbox, and has no dropout."""

    roi_cells = (Patch(1, 2, 1, 3), Patch(2, 3, 1, 2), Patch(2, 3, 2, 3))  # A cell covers 16 pixels.

    def __init__(self, config: NetworkConfig, dropout: float = 0) -> None:
        super().__init__(config, dropout)
        self.encoder = nn.Sequential(
            nn.Conv3d(3, 16, (1, 5, 5), padding=(0, 2, 2)),
            nn.BatchNorm3d(16),
            nn.ReLU(inplace=True),
            *_stage((1, 2, 2), 16, 32),
            *_stage((2, 2, 2), 64, 64),
            *_stage((2, 2, 2), 64, 64),
            *_stage((1, 2, 2), 64, 64),
        )
        self.decoder = nn.Sequential(*_upsampling(), *_upsampling())
        self.head = nn.Conv3d(64, 1, 1)

    def features(self, frames: Frames, weights: PixelWeights | None = None) -> Features:
        differences = frame_differences(frames, weights)
        steps = differences.shape[2]
        standardized = differences / (differences.std(dim=(1, 2, 3, 4), keepdim=True) + 1e-7)
        padded = F.pad(standardized, (0, 0, 0, 0, 0, (_TIME_POOLING - steps % _TIME_POOLING) % _TIME_POOLING))
        features: Features = self.decoder(self.encoder(padded))
        return features[:, :, :steps]

    def bvp(self, features: Features) -> Bvp:
        wave: Bvp = self.head(features.mean(dim=(3, 4), keepdim=True)).flatten(1)
        return wave


def _stage(pooling: tuple[int, int, int], inputs: int, middle: int) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.MaxPool3d(pooling)]
    for before, after in ((inputs, middle), (middle, 64)):
        layers += [nn.Conv3d(before, after, 3, padding=1), nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
    return layers


def _upsampling() -> list[nn.Module]:
    return [nn.ConvTranspose3d(64, 64, (4, 1, 1), (2, 1, 1), (1, 0, 0)), nn.BatchNorm3d(64), nn.ELU()]
