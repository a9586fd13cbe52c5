"""Bounding a scene's size: its views are written to the ray table, and then all but the most useful are dropped."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fsm.model.decoders.kept_views import most_useful_views
from fsm.scene.state import SceneState, StoredViews, Stream, ViewBudget
from vision.core.console import progress
from vision.io.pixels import from_pixels, resize

logger = logging.getLogger(__name__)


def limit_views(state: SceneState, limit: int, *, remember: bool = True) -> SceneState:
    """Return the state with at most `limit` stored views. To `remember` the rest, write all to the ray table first."""
    if state.stored_views is None:  # The decoder reads none, so the scene is its memory already.
        return state
    unlimited = replace(state, budget=ViewBudget(limit, torch.arange(len(state.inputs.times))))
    bounded = _drop_views(_write_table(unlimited, first_new=0) if remember else unlimited)
    if remember and bounded.table is None and limit < len(state.inputs.times):
        logger.warning("These weights have no ray table, so the scene will know little of the views that it drops.")
    return bounded


def keep_within_budget(state: SceneState, added: int) -> SceneState:
    """Apply a scene's limit again, after `added` more views were stored."""
    assert state.budget is not None
    return _drop_views(_write_table(state, first_new=len(state.budget.indices) - added))


def _write_table(state: SceneState, first_new: int) -> SceneState:
    assert state.stored_views is not None
    assert state.budget is not None
    store = state.stored_views.frames

    def load_images(indices: Sequence[int], size_hw: tuple[int, int]) -> Tensor:
        """The store's own loader would cache every view of a long video."""
        images = [resize(from_pixels([store.pixels(index)]), size_hw) for index in progress(indices, "Memorising")]
        return torch.cat(images).to(state.network.device)

    views = replace(state.source_views[0], images=load_images)
    table = state.network.decoder.write_table(views, state.table, first_new)
    return replace(state, budget=state.budget._replace(table=table))


def _drop_views(state: SceneState) -> SceneState:
    assert state.stored_views is not None
    assert state.budget is not None
    kept = most_useful_views(state.source_views[0], state.budget.limit)
    frames, intrinsics_px, sweep_ranges = state.stored_views
    stored = StoredViews(frames.subset(kept), intrinsics_px[kept], sweep_ranges[kept])
    budget = state.budget._replace(indices=state.budget.indices[kept])
    stream = state.stream and Stream(state.memory)  # Views that wait for their chunk to fill would be stored too.
    return replace(state, stored_views=stored if kept else None, budget=budget, stream=stream, layers=None)
