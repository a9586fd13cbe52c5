"""The trajectories of control nodes while they are fitted, as a free rigid motion for each node at each knot."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.adam import GroupedAdam
from fsm.gaussians.fitting.moving.nodes import NodeGraph
from fsm.gaussians.motion import node_transforms

_TRANSLATION_RATE = 0.05  # In node spacings.
_ROTATION_RATE = 0.01
_SMOOTH_TOLERANCE = 0.1  # In node spacings. The penalty on an acceleration is quadratic below this, and linear above.
_TURN_WEIGHT = 4


class Trajectories:
    """Motions by the index of their knot. Each has an optimiser of its own, which rests while others are fitted."""

    def __init__(self, graph: NodeGraph, canonical_knot: int) -> None:
        self.graph = graph
        self.translations: dict[int, Float[Tensor, "node 3"]] = {}
        self._rotations: dict[int, Float[Tensor, "node 4"]] = {}
        self._optimizers: dict[int, GroupedAdam] = {}
        unmoved = torch.zeros_like(graph.nodes)
        self._add(canonical_knot, unmoved, F.pad(unmoved, (1, 0), value=1))

    def extend(self, knot: int, last: int, shifts: Float[Tensor, "node 3"]) -> None:
        """Add a knot, at which the nodes have moved by `shifts` since the `last` one."""
        self._add(knot, self.translations[last] + shifts, self._rotations[last])

    def at(self, knot: int) -> tuple[Float[Tensor, "node 3"], Float[Tensor, "node 4"]]:
        """Return the nodes' translations and unit quaternions."""
        return self.translations[knot], F.normalize(self._rotations[knot])

    def transforms(self, knot: int) -> Float[Tensor, "node 16"]:
        return node_transforms(self.graph.nodes, *self.at(knot))

    def smoothness_loss(self, knot: int) -> Tensor:
        """Measure how far the motion at a knot is from the mean of those at the knots beside it, which stay fixed."""
        others = [other for other in (knot - 1, knot + 1) if other in self.translations] or [knot]
        translations, rotations = self.at(knot)
        usual_translations = torch.stack([self.translations[other].detach() for other in others]).mean(dim=0)
        usual_rotations = F.normalize(torch.stack([self._rotations[other].detach() for other in others]).mean(dim=0))
        shifts = (translations - usual_translations).square().sum(dim=1) / self.graph.spacing**2
        turns = (rotations - usual_rotations).square().sum(dim=1)
        return ((shifts + _SMOOTH_TOLERANCE**2).sqrt() + _TURN_WEIGHT * turns).mean()

    def step(self, lr_factor: float) -> None:
        """Follow the gradients of the knots that have any, and clear them."""
        rates = _TRANSLATION_RATE * self.graph.spacing, _ROTATION_RATE
        for knot, optimizer in self._optimizers.items():
            if self.translations[knot].grad is not None:
                optimizer.step(*(lr_factor * rate for rate in rates))

    def _add(self, knot: int, translations: Tensor, rotations: Tensor) -> None:
        self.translations[knot] = translations.detach().clone().requires_grad_()
        self._rotations[knot] = rotations.detach().clone().requires_grad_()
        self._optimizers[knot] = GroupedAdam([self.translations[knot]], [self._rotations[knot]])
