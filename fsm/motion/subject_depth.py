"""The depth of subjects that only one camera sees at a time, by robust least squares over all their patches.

No stereo pair shows a moving subject, so weaker cues are joined. It stands on the ground, at least now and then. It is
in front of its background. It holds together. And it moves smoothly, whereas at a wrong depth it would follow every
turn and jolt of the camera. The unknowns are logarithms of depth, so every spread below is a fraction of the depth.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fsm.motion.least_squares import Indices, Terms, cauchy_weights, gauss_newton_step, own_terms
from fsm.motion.patches import Links, Patches
from vision.geometry.quads import Floats

_ITERATIONS = 12
_ITERATIONS_WITHOUT_CONTACTS = 3  # A false contact would hold a subject before its motion has had a say.
_MAX_STEP = 0.25
_SURFACE_SPREAD = 0.025  # Between patches that touch
_CONTACT_SPREAD = 0.012
_BACKGROUND_SPREAD = 0.03
_START_SPREAD = 2.0  # With no other cue, a subject stays where the search began,
_START_GAP = 0.2  # which is this far in front of its background.
_MIN_MOTION_SPREAD = 1e-3
_USUAL_MOTION_QUANTILE = 0.3
_EDGE_CONTRAST = 0.05  # Patches that differ this much in colour, and slip as much as is usual, begin to come apart.
_MIN_COHESION = 0.01
# The patches of a subject err alike, so together they count as only this many measurements of each kind.
_ACCELERATION_COUNT = 50.0
_VELOCITY_COUNT = 0.3
_CONTACT_COUNT = 3.0
_BACKGROUND_COUNT = 10.0


class Step(NamedTuple):
    """For all patches of a capture, the way to the view before or after."""

    links: Links  # With patches numbered through the capture
    baselines: Floats
    durations: Floats  # In typical frame intervals


class Borders(NamedTuple):
    """All pairs of patches that touch."""

    pairs: Indices
    lengths: Floats
    cohesion: Floats  # How surely the two are one surface, from 0 to 1
    leans: Floats  # What the camera's tilt takes from the first's depth less the second's, on an upright subject


def solve_depths(
    views: Sequence[Patches], before: Sequence[Links], after: Sequence[Links], times: Floats
) -> list[Floats]:
    """Return the logarithm of each patch's depth. Views are in order of time, and link to their neighbours."""
    starts = np.cumsum([0, *(len(view.shares) for view in views)])
    if not starts[-1]:
        return [np.zeros(0) for _ in views]
    shares, backgrounds, contacts, contact_shares = (
        np.concatenate([getattr(view, name) for view in views])
        for name in ("shares", "background_depths", "contact_depths", "contact_shares")
    )
    steps = [_join_links(views, links, times, starts, direction) for links, direction in ((before, -1), (after, 1))]
    borders = _join_borders(views, starts, steps)
    first_guess = backgrounds - _START_GAP

    depths = first_guess
    for iteration in range(_ITERATIONS):
        # The search starts as plain least squares would, so that every cue has its say before any is dropped as wrong.
        leniency = 1 + 8 * 0.6**iteration
        behind = depths - backgrounds
        behind_weights = (
            _BACKGROUND_COUNT * shares * (behind > 0) * cauchy_weights(behind / leniency, _BACKGROUND_SPREAD)
        )
        terms = [
            own_terms(behind, behind_weights),
            own_terms(depths - first_guess, shares / _START_SPREAD**2),
            _border_terms(depths, borders, leniency),
            *_motion_terms(depths, shares, *steps),
        ]
        if iteration >= _ITERATIONS_WITHOUT_CONTACTS:
            terms.append(_contact_terms(np.nan_to_num(depths - contacts), contact_shares, leniency))
        depths = depths + gauss_newton_step(terms, len(depths)).clip(-_MAX_STEP, _MAX_STEP)
    return np.split(depths, starts[1:-1])


def _join_borders(views: Sequence[Patches], starts: Indices, steps: list[Step]) -> Borders:
    pairs = np.concatenate([view.neighbours + start for view, start in zip(views, starts, strict=False)])
    down = np.sum([view.down for view in views], axis=0)
    leans = np.concatenate([_leans(view, down / np.linalg.norm(down)) for view in views])
    cohesion = _cohesion(pairs, np.concatenate([view.colour_gaps for view in views]), steps)
    return Borders(pairs, np.concatenate([view.borders for view in views]), cohesion, leans[pairs] @ [1, -1])


def _border_terms(depths: Floats, borders: Borders, leniency: float) -> Terms:
    """Patches of one surface are at one distance."""
    slopes = np.broadcast_to([1.0, -1.0], borders.pairs.shape)
    gaps = depths[borders.pairs] @ [1, -1] + borders.leans
    weights = (borders.cohesion + _MIN_COHESION) * cauchy_weights(gaps / leniency, _SURFACE_SPREAD)
    return Terms(borders.pairs, slopes, gaps, borders.lengths * weights)


def _leans(view: Patches, down: Floats) -> Floats:
    """Return what turns each patch's depth into a level distance, which is the same all over an upright subject."""
    level_forward = view.forward - (view.forward @ down) * down
    if np.linalg.norm(level_forward) < 0.5:  # From above, nothing looks upright.
        return np.zeros(len(view.rays))
    ratios: Floats = view.rays @ level_forward / (level_forward @ view.forward)
    return np.asarray(np.log(ratios.clip(0.3)))


def _cohesion(neighbours: Indices, colour_gaps: Floats, steps: list[Step]) -> Floats:
    """Return how surely each two patches that touch are one surface. Two things differ in colour and in motion."""
    shifts = np.hstack([(step.links.other_rays - step.links.rays) / step.durations[:, None] for step in steps])
    slips = np.linalg.norm(shifts[neighbours[:, 0]] - shifts[neighbours[:, 1]], axis=1)
    usual_slip = max(float(np.median(slips)) if len(slips) else 0, _MIN_MOTION_SPREAD)
    contrast: Floats = colour_gaps / _EDGE_CONTRAST * slips / usual_slip
    return np.exp(-(contrast**2))


def _join_links(
    views: Sequence[Patches], links: Sequence[Links], times: Floats, starts: Indices, direction: int
) -> Step:
    others = (np.arange(len(views)) + direction).clip(0, len(views) - 1)
    owners = np.repeat(np.arange(len(views)), np.diff(starts))
    joined = Links(*map(np.concatenate, zip(*links, strict=True)))
    patches = np.where(joined.confidences > 0, joined.patches + starts[others[owners]], np.arange(len(owners)))
    centres = np.stack([view.centre for view in views])
    durations = np.abs(times[others] - times).clip(0.05)
    return Step(joined._replace(patches=patches), (centres[others] - centres)[owners], durations[owners])


def _contact_terms(residuals: Floats, shares: Floats, leniency: float) -> Terms:
    """A foot is often above the ground, and then is nearer than the ground behind it. It is never below."""
    lifted = cauchy_weights(residuals, _CONTACT_SPREAD) / (1 + np.abs(residuals) / (4 * _CONTACT_SPREAD))
    sunken = cauchy_weights(residuals / (2 * leniency), _CONTACT_SPREAD)
    return own_terms(residuals, _CONTACT_COUNT * shares * np.where(residuals < 0, lifted, sunken))


def _motion_terms(depths: Floats, shares: Floats, before: Step, after: Step) -> Iterator[Terms]:
    """Yield terms for each patch's velocity and acceleration, as fractions of its depth."""
    own = np.arange(len(depths))
    velocities, own_slopes, other_slopes = [], [], []
    for links, baselines, durations in (before, after):
        other_points = np.exp(depths[links.patches] - depths)[:, None] * links.other_rays / durations[:, None]
        reached = other_points + np.exp(-depths)[:, None] * baselines / durations[:, None]
        velocities.append(reached - links.rays / durations[:, None])
        own_slopes.append(-reached)
        other_slopes.append(other_points)
        weights = _VELOCITY_COUNT / 2 * shares * links.confidences
        yield _vector_terms([own, links.patches], [-reached, other_points], velocities[-1], weights)
    weights = _ACCELERATION_COUNT * shares * np.minimum(before.links.confidences, after.links.confidences)
    unknowns = [own, before.links.patches, after.links.patches]
    yield _vector_terms(unknowns, [np.add(*own_slopes), *other_slopes], np.add(*velocities), weights)


def _vector_terms(unknowns: list[Indices], slopes: list[Floats], residuals: Floats, weights: Floats) -> Terms:
    """Make three rows of each vector. Their spread is that of the slower patches, as subjects have any speed."""
    lengths = np.linalg.norm(residuals, axis=1)
    usual = np.quantile(lengths, _USUAL_MOTION_QUANTILE, weights=weights + 1e-12, method="inverted_cdf")
    weights = 3 * weights * cauchy_weights(lengths, max(float(usual), _MIN_MOTION_SPREAD))
    rows = np.stack(unknowns, axis=1).repeat(3, axis=0)
    return Terms(rows, np.stack(slopes, axis=-1).reshape(rows.shape), residuals.ravel(), weights.repeat(3))
