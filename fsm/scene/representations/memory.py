"""A scene that the network renders, from its memory and any source views."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.encoding import encode_more_frames, input_frames
from fsm.scene.representations.base import Representation
from fsm.scene.separation import GivenMask, separate_layers
from fsm.scene.state import SceneState
from fsm.scene.view_budget import keep_within_budget
from vision.core.errors import InputError
from vision.data.captures.discovery import load_capture
from vision.data.captures.loading import fitted_motion_masks
from vision.data.captures.record import Frame

logger = logging.getLogger(__name__)


class MemoryRepresentation(Representation):
    """The default representation. It fills every pixel, and with causal weights it can take in more frames."""

    def render(self, camera: Camera, background: Colour | None) -> RenderedView:
        return self.state.decode(camera)

    def depth_range(self) -> tuple[float, float] | None:
        if self.state.table:
            scale = self.state.coordinates.world.scale
            return self.state.table.scales.near * scale, self.state.table.scales.far * scale
        if self.state.stored_views is None:
            return None
        far, near = (1 / self.state.stored_views.sweep_ranges.median(dim=0).values).tolist()
        return near, far

    def extend(self, capture: str | os.PathLike[str], format: str | None) -> Representation:
        if self.state.stream is None:
            advice = "Reconstruct it with weights from `python -m vision.fit fsm --preset streaming`."
            raise InputError(f"This scene cannot be continued: its weights encode all views together. {advice}")
        end = float(self.state.inputs.times[-1])
        loaded = load_capture(capture, format)
        frames = input_frames(loaded)
        if not loaded.timed:
            frames = [replace(frame, time=end + 1 + frame.time) for frame in frames]
        new = [frame for frame in frames if frame.time > end]
        if not new:
            raise InputError(f"{capture} has no frame after the scene's last time, {end:.15g}. Give them later times.")
        if len(new) < len(frames):
            logger.info("Left out %d frames up to time %.15g, which the scene covers.", len(frames) - len(new), end)
        state = encode_more_frames(self.state, new)
        if state.budget:
            state = keep_within_budget(state, len(new))
        if self.state.layers is None:
            return replace(self, state=state)
        masks = self._kept_masks(state, new) if state.budget else fitted_motion_masks(new, state.size_hw)
        state = separate_layers(state, masks)
        return replace(self, state=state) if state.layers else MemoryRepresentation(state)

    def _kept_masks(self, longer: SceneState, new: Sequence[Frame]) -> Iterator[GivenMask]:
        """Yield a mask for each view that `longer` keeps: the one in this scene's layers, or a new frame's own."""
        assert self.state.layers is not None
        first_new = len(self.state.inputs.times)
        earlier = self.state.stored_indices.tolist()
        for view in longer.stored_indices.tolist():
            if view < first_new:
                yield (self.state.layers.masks.images([earlier.index(view)], longer.size_hw)[0, 0] > 0.5).numpy()
            else:
                yield from fitted_motion_masks([new[view - first_new]], longer.size_hw)
