"""A backbone as an ONNX file, for programs without PyTorch."""

import warnings
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn

from rppg.faces.canonical.template import SIDE
from rppg.model.backbones.base import Backbone
from rppg.model.canonicalphys import lambertian_weights
from vision.io.atomic import atomic_file

_EXAMPLE_FRAMES = 150


def export_onnx(backbone: Backbone, path: Path) -> list[str]:
    """Write a graph from canonical `frames` of any number, and perhaps `yaws_deg`, to `bvp`. Return its inputs."""
    examples = {"frames": 255 * torch.rand(_EXAMPLE_FRAMES, SIDE, SIDE, 3)}
    if backbone.config.weighs_pixels:
        examples["yaws_deg"] = torch.zeros(_EXAMPLE_FRAMES)
    with warnings.catch_warnings(), atomic_file(path) as temporary:
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _OneClip(backbone).eval(),
            tuple(examples.values()),
            temporary,
            input_names=list(examples),
            output_names=["bvp"],
            dynamic_axes={**{name: {0: "frame"} for name in examples}, "bvp": {0: "step"}},
            dynamo=False,  # The newer exporter spends minutes on the beamformer's symbolic shapes.
        )
    return list(examples)


class _OneClip(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, frames: Float[Tensor, "frame 72 72 3"], yaws_deg: Tensor | None = None) -> Float[Tensor, " step"]:
        weights = None if yaws_deg is None else lambertian_weights(yaws_deg)[None]
        bvp: Tensor = self.backbone(frames.permute(3, 0, 1, 2)[None], weights)[0]
        return bvp
