"""The network's settings. Weight files carry them, so that inference matches training."""

import re
from dataclasses import dataclass
from typing import Literal

from rppg.faces.canonical.framing import Framing, Warp
from rppg.model.backbones import BACKBONES
from vision.core.errors import InputError
from vision.core.settings import require_one_of, require_types

_CLASS_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+")


@dataclass(frozen=True)
class NetworkConfig:
    """Which backbone runs, and what it is shown.

    Args:
        warp: How the face is aligned. `homography` pins the corners of the eyes and mouth, `mesh` pins 29 landmarks,
            `similarity` only shifts, rotates and scales, and `box` is a plain crop.
        lambertian: Weight each pixel by how squarely it faces the camera. The mesh warp and the beamformer do not.
        attention: FSAM's result is added to the embedding (`residual`), replaces it (`plain`), or is not computed.
        backbone: The network from canonical frames to the BVP signal: `beamformer`, `factorizephys`, `physnet`, or
            the path of your own class, such as `my_package.models:MyNet`.
        formulas: Whose crop, homography, weight, losses and label are used: those of the CanonicalPhys `paper`, or
            those that we `reconstructed` from its abstract.
        diff_normalized: With the paper's formulas, difference and normalise the crops before the warp, as the
            authors' configuration asks. The backbone then differences them a second time.
    """

    warp: Warp = "homography"
    lambertian: bool = True
    attention: Literal["residual", "plain", "none"] = "residual"
    backbone: str = "factorizephys"
    formulas: Literal["paper", "reconstructed"] = "reconstructed"
    diff_normalized: bool = False

    def __post_init__(self) -> None:
        require_types(self)
        if not _CLASS_PATH.fullmatch(self.backbone):
            require_one_of("backbone", self.backbone, (*BACKBONES, "a class path"))
        if self.formulas == "paper" and (self.warp not in ("homography", "box") or self.backbone == "beamformer"):
            raise InputError("The paper's formulas take the warp `homography` or `box`, and not the beamformer.")
        if self.diff_normalized and self.formulas != "paper":
            raise InputError("diff_normalized belongs to the paper's formulas. Use --preset paper.")

    @property
    def framing(self) -> Framing:
        """How a video's frames are cut for the network. The paper's network does its own warp."""
        return "fixed box" if self.formulas == "paper" else self.warp

    @property
    def weighs_pixels(self) -> bool:
        """Whether the backbone is given our Lambertian weights, which are laid out for the homography."""
        return self.lambertian and self.warp != "mesh" and self.backbone != "beamformer"
