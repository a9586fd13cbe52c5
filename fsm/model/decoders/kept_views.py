"""Choosing the few source views that best stand in for all of them."""

import numpy as np

from fsm.model.decoders.source_views import SourceViews

_MAX_CANDIDATES = 512


def most_useful_views(views: SourceViews, count: int) -> list[int]:
    """Return the indices of at most `count` views, in order, such that every view has one of them close by.

    This is greedy k-medoids. In a long video it runs on views that are spread evenly in pose and time, so its time is
    linear in the length, and a place where the camera rested counts only once.
    """
    if count == 0:
        return []
    candidates, _ = views.farthest_points(max(count, _MAX_CANDIDATES))
    if len(candidates) <= count:
        return sorted(candidates)
    distances = np.stack([views.distances_from(view)[candidates] for view in candidates])
    gaps = np.full(len(candidates), np.inf)
    chosen: list[int] = []
    for _ in range(count):
        total_gaps = np.minimum(distances, gaps).sum(axis=1)
        total_gaps[chosen] = np.inf
        chosen.append(int(total_gaps.argmin()))
        gaps = np.minimum(gaps, distances[chosen[-1]])
    return sorted(candidates[place] for place in chosen)
