"""Feature tracks: where each point is seen in a run of consecutive views."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
MIN_VIEWS = 2
NEIGHBOURS = 8
MAX_VIEWS = 120  # Longer tracks are cut in pieces, which keeps the time of bundle adjustment linear in the views.


class Sightings(NamedTuple):
    """The features of one frame."""

    ids: Indices
    points_px: NDArray[np.float32]  # From the centre of the image
    cornerness: NDArray[np.float32]  # The smaller eigenvalue of the structure tensor, where each was first seen


@dataclass(frozen=True)
class Tracks:
    """Track `t` is seen in the views from `starts[t]` up to `stops[t]`, at the points from `offsets[t]` on."""

    starts: Indices  # In rising order
    stops: Indices
    offsets: Indices
    points_px: Floats  # (observation, 2), from the centre of the image
    cornerness: Floats  # Of each track
    size_hw: tuple[int, int]
    _neighbours: dict[int, NDArray[np.int32]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_sightings(cls, views: Sequence[Sightings], size_hw: tuple[int, int]) -> Self:
        """Join the features that share an id in consecutive views."""
        ids = np.concatenate([view.ids for view in views])
        view_numbers = np.repeat(np.arange(len(views)), [len(view.ids) for view in views])
        order = np.lexsort((view_numbers, ids))
        ids = ids[order]
        view_numbers = view_numbers[order]
        is_first = np.diff(ids, prepend=-1) != 0
        if len(views) > MAX_VIEWS:
            is_first |= (view_numbers + ids) % MAX_VIEWS == 0  # The id staggers the cuts, so that no view has all.
        offsets = np.flatnonzero(is_first)
        lengths = np.diff(offsets, append=len(ids))
        starts = view_numbers[offsets]
        kept = np.flatnonzero(lengths >= MIN_VIEWS)
        kept = kept[np.argsort(starts[kept], kind="stable")]
        points_px = np.concatenate([view.points_px for view in views])[order].astype(np.float64)
        cornerness = np.concatenate([view.cornerness for view in views])[order[offsets[kept]]].astype(np.float64)
        return cls(starts[kept], starts[kept] + lengths[kept], offsets[kept], points_px, cornerness, size_hw)

    @property
    def view_count(self) -> int:
        return int(self.stops.max(initial=0))

    def within(self, views: range, at_least: int = 1) -> Indices:
        """Return the tracks that are seen in `at_least` of `views`."""
        first, last = np.searchsorted(self.starts, [views.start - MAX_VIEWS, views.stop])
        seen = np.minimum(self.stops[first:last], views.stop) - np.maximum(self.starts[first:last], views.start)
        return np.flatnonzero(seen >= at_least) + int(first)

    def throughout(self, first: int, last: int) -> Indices:
        """Return the tracks that are seen in both views, and so in all between."""
        views = range(min(first, last), max(first, last) + 1)
        return self.within(views, at_least=len(views))

    def at(self, tracks: Indices, views: int | Indices) -> Floats:
        """Return where `tracks` are in a view, or each in its own view."""
        return self.points_px[self.offsets[tracks] + views - self.starts[tracks]]

    def neighbours(self, view: int) -> NDArray[np.int32]:
        """Return for each track of a view the nearest others in the image, as positions among that view's tracks."""
        if view not in self._neighbours:
            points_px = self.at(self.throughout(view, view), view)
            nearest = np.empty((len(points_px), 0))
            if len(points_px) > NEIGHBOURS:
                nearest = KDTree(points_px).query(points_px, NEIGHBOURS + 1)[1][:, 1:]
            self._neighbours[view] = nearest.astype(np.int32)
        return self._neighbours[view]
