"""Tracking nodes from each time of a rig to the next, in all cameras at once.

Gradients reach only as far as a thing is wide, and a thrown ball moves farther than that between frames. So every shift
on a 3D grid is tried first, and gradients then refine the best.
"""

from dataclasses import replace
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.moving.nodes import NodeGraph
from fsm.gaussians.fitting.moving.rig_views import Backdrops, RigViews
from fsm.gaussians.fitting.moving.subject import Subject
from fsm.gaussians.fitting.views import is_in_front, look_up, shuffle_forever
from fsm.gaussians.rasterizer import rasterize

_INERTIA = 0.7  # Nodes are expected to keep this much of their velocity.
_RADIUS = 8  # In steps of the grid.
_STEPS_PER_FRAME = 110  # So many steps span the frame's long side, at the scene's median depth.
_SAMPLES_PER_NODE = 5
_MAX_ERROR = 0.3  # Of the sum over the channels. A larger error is an occlusion, and costs no more.
_SHIFT_COST = 0.004  # For each step away from where the node was expected.
_POOLING_ROUNDS = 4
_COLOUR_SCALE = 0.15  # Nodes whose colours differ by much more than this may well be different things.


def track(
    subject: Subject,
    views: RigViews,
    backdrops: Backdrops,
    steps: int,
    rng: np.random.Generator,
    checkpoint: Checkpoint,
) -> None:
    """Give the subject a knot at every time, outward from the canonical one, and refine each for `steps`."""
    paths = subject.paths
    canonical = views.rig.canonical
    knots = [*range(canonical + 1, len(views.rig.times)), *reversed(range(canonical))]
    cameras = {knot: list(islice(shuffle_forever(list(views.rig.views[knot]), rng), steps)) for knot in knots}
    for knot in checkpoint.remaining("Tracking", knots):
        direction = 1 if knot > canonical else -1
        last = paths.translations[knot - direction].detach()
        velocities = last - paths.translations.get(knot - 2 * direction, last).detach()
        paths.extend(knot, knot - direction, _INERTIA * velocities[paths.graph.neighbours].median(dim=1).values)
        paths.translations[knot].data += _search(subject, knot, views, backdrops)
        for step, camera in enumerate(cameras[knot]):
            loss = backdrops.loss(knot, camera, views.coarse)
            subject.step_pose(knot, views.pinhole(camera, views.coarse), loss, lr_factor=0.3 ** (step / steps))
        subject.tear(knot)


@torch.no_grad()
def _search(subject: Subject, knot: int, views: RigViews, backdrops: Backdrops) -> Float[Tensor, "node 3"]:
    """Return the shift of each node at which the colours of its Gaussians best explain the images."""
    graph = subject.paths.graph
    posed = subject.posed(knot)
    expected = replace(posed, harmonics=posed.harmonics[:, :1]).activate(0, torch.zeros(3))
    samples = _most_opaque(expected.opacities, subject.gaussians.leaders, len(graph.nodes))
    points, colours, leaders = (
        values[samples] for values in (expected.means, expected.colours, subject.gaussians.leaders)
    )
    grid = torch.cartesian_prod(*[torch.arange(-_RADIUS, _RADIUS + 1.0)] * 3).to(points)
    grid = grid[grid.norm(dim=1) <= _RADIUS]
    any_camera = views.pyramid.pinhole(0)
    shifts = grid * max(any_camera.size_hw) / float(any_camera.intrinsics_px[0]) / _STEPS_PER_FRAME

    costs = points.new_zeros(len(graph.nodes), len(shifts))
    counts = points.new_zeros(len(graph.nodes))
    for camera in views.rig.views[knot]:
        pinhole = views.pinhole(camera, views.coarse)
        image = views.target(knot, camera, views.coarse)
        backdrop_errors = (image - backdrops.raster(camera, views.coarse).colour).abs().sum(dim=0, keepdim=True)
        maps = torch.cat([image, backdrop_errors.clamp(max=_MAX_ERROR)])
        visible = is_in_front(points, rasterize(expected, pinhole), pinhole)
        found, _, inside = look_up(maps, points[visible, None] + shifts, pinhole)
        errors = (found[:3] - colours[visible].T[..., None]).abs_().sum(dim=0).clamp_(max=_MAX_ERROR)
        visibility = views.visibility(knot, camera, views.coarse)
        if visibility is not None:
            inside = inside * look_up(visibility, points[visible, None] + shifts, pinhole)[0]
        # A point is worth as much as it explains a pixel better than the backdrop does.
        costs.index_add_(0, leaders[visible], inside * (errors - found[3]))
        counts += leaders[visible].bincount(minlength=len(counts))
    costs = costs / (counts[:, None] + _SAMPLES_PER_NODE) + _SHIFT_COST * grid.norm(dim=1)
    colour_sums = torch.zeros_like(graph.nodes).index_add_(0, leaders, colours)
    node_colours = colour_sums / leaders.bincount(minlength=len(counts)).clamp(min=1)[:, None]
    return shifts[_pooled(costs, graph, node_colours).argmin(dim=1)]


def _pooled(costs: Float[Tensor, "node shift"], graph: NodeGraph, colours: Float[Tensor, "node 3"]) -> Tensor:
    """Average each node's costs with those of its neighbours, which move alike, the more so if they look alike."""
    contrasts = (colours[:, None] - colours[graph.neighbours]).norm(dim=2)
    affinities = graph.edge_weights * (0.1 + torch.exp(-contrasts / _COLOUR_SCALE))
    for _ in range(_POOLING_ROUNDS):
        around = F.embedding_bag(graph.neighbours, costs, per_sample_weights=affinities, mode="sum")
        costs = (costs + around) / (1 + affinities.sum(dim=1, keepdim=True))
    return costs


def _most_opaque(opacities: Tensor, leaders: Tensor, node_count: int) -> Int[Tensor, " sample"]:
    """Return the indices of the most opaque Gaussians that each node leads."""
    order = (leaders - 0.5 * opacities).argsort(stable=True)
    counts = leaders.bincount(minlength=node_count)
    ranks = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[leaders[order]]
    return order[ranks < _SAMPLES_PER_NODE]
