"""The options of a measurement, checked."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from rppg.model.method_choice import Method, choose_method
from rppg.signal.methods import OUR_NETWORK
from vision.core.errors import InputError
from vision.core.settings import require_at_least

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Settings:
    """The options of `rppg.measure`, which describes each."""

    method: str | None
    weights: Path | None
    face: int | None
    region: Sequence[int] | str | None
    face_models: Path | None
    device: str

    def __post_init__(self) -> None:
        region = self.region
        if region not in (None, "full") and (isinstance(region, str) or len(region or ()) != 4):
            raise InputError(f"A region is `full`, or left, top, width and height, and not {region!r}.")
        require_at_least(self, 1, "face")
        if region and self.face:
            raise InputError("A fixed region is not tracked. Leave out either --face or --region.")
        if region and not isinstance(region, str) and (min(region[:2]) < 0 or min(region[2:]) < 1):
            raise InputError(f"A region needs a corner inside the frame and a size, and is {tuple(region)}.")

    @cached_property
    def chosen(self) -> Method:
        """The method to run. The network has learnt from faces only, so the default for a fixed region is POS."""
        return choose_method(self.method, self.weights, "pos" if self.region else OUR_NETWORK)

    @classmethod
    def from_arguments(
        cls,
        method: str | None,
        weights: PathLike | None,
        face: int | None,
        region: Sequence[int] | str | None,
        face_models: PathLike | None,
        device: str,
    ) -> Self:
        """Take paths as text, and a region as any four numbers."""
        weights_path, models_path = (
            None if path is None else Path(path).expanduser() for path in (weights, face_models)
        )
        if region is not None and not isinstance(region, str):
            region = tuple(map(round, region)) if len(region) == 4 else tuple(region)  # The latter is then refused.
        return cls(method, weights_path, face, region, models_path, device)
