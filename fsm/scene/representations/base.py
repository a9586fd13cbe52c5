"""The representation seam: whatever renders a camera can stand behind a `Scene`."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.state import SceneState
from vision.core.errors import InputError


@dataclass(frozen=True)
class Representation(ABC):
    """Renders an encoded capture. Only `render` is required; `Scene` documents the rest, and passes calls on."""

    state: SceneState

    @abstractmethod
    def render(self, camera: Camera, background: Colour | None) -> RenderedView: ...

    def is_dynamic(self) -> bool:
        return self.state.dynamic

    def depth_range(self) -> tuple[float, float] | None:
        return None

    def gaussian_count(self) -> int:
        return 0

    def export(self, path: Path, time: float | None) -> None:
        raise InputError("This scene has no Gaussians to export. Reconstruct it with --gaussians.")

    def extend(self, capture: str | os.PathLike[str], format: str | None) -> "Representation":
        raise InputError("This scene cannot be continued, as only a memory can. Reconstruct it from all the frames.")

    def to_stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the further tensors and header fields to store. One field is its key in `REPRESENTATIONS`."""
        return {}, {}

    @classmethod
    def from_stored(cls, state: SceneState, tensors: dict[str, Tensor], header: dict[str, Any]) -> Self:
        """Rebuild it from a scene's file. A `KeyError` or `ValueError` is reported as damage to that file."""
        return cls(state)
