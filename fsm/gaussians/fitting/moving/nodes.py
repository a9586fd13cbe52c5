"""Control nodes: placing them on what moves, binding Gaussians to them, and keeping their motion locally rigid."""

from typing import NamedTuple, Self

import scipy
import torch
from jaxtyping import Float, Int
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.skinning import NODES_PER_GAUSSIAN, transform_points

_EDGES_PER_NODE = 6
_MAX_CANDIDATES = 20_000
_FAINT_SHARE = 0.3
_MAX_EDGE = 4  # In node spacings. An edge that is stretched beyond this tears.
_MIN_SPACING = 1e-4
_RIGID_TOLERANCE = 0.05  # In node spacings. The penalty on an edge is quadratic below this, and then grows slowly.


class NodeGraph(NamedTuple):
    """Nodes in the canonical pose, each with edges to its nearest neighbours."""

    nodes: Float[Tensor, "node 3"]
    neighbours: Int[Tensor, "node edge"]
    edge_weights: Float[Tensor, "node edge"]  # Near 0 for an edge that spans a gap between two things.
    spacing: float

    @classmethod
    def covering(cls, gaussians: GaussianParameters, count: int) -> Self:
        """Spread at most `count` nodes evenly over all but the faintest Gaussians, by farthest-point sampling."""
        points = gaussians.means[gaussians.opacity_logits >= gaussians.opacity_logits.quantile(_FAINT_SHARE)]
        candidates = points[:: 1 + len(points) // _MAX_CANDIDATES].T.contiguous()
        gaps = torch.full_like(candidates[0], torch.inf)
        chosen = []
        for _ in range(min(count, len(gaps))):
            chosen.append(int(gaps.argmax()))
            gaps = gaps.minimum((candidates - candidates[:, chosen[-1], None]).square().sum(dim=0))
        nodes = candidates.T[chosen]
        distances, neighbours = nearest(nodes, nodes, 1 + _EDGES_PER_NODE)
        spacing = max(float(distances[:, 1].median()), _MIN_SPACING)
        edge_weights = torch.exp(-0.5 * (distances[:, 1:] / (1.5 * spacing)).square())
        return cls(nodes, neighbours[:, 1:], edge_weights, spacing)

    def bind(self, points: Float[Tensor, "point 3"]) -> tuple[Int[Tensor, "point 4"], Float[Tensor, "point 4"]]:
        """Return the nodes nearest to each point, and the logits of its skinning weights."""
        distances, indices = nearest(self.nodes, points, NODES_PER_GAUSSIAN)
        return indices.int(), -2 * (distances / self.spacing).square()

    def rigidity_loss(self, transforms: Float[Tensor, "node 16"]) -> Tensor:
        """Measure how far each node's transform would put its neighbours from where their own do.

        This is the as-rigid-as-possible term of embedded deformation (Sumner et al. 2007). Its penalty is robust, so
        that things which touch in the canonical pose can part.
        """
        carried = transform_points(transforms[:, None], self.nodes[self.neighbours])
        actual = transform_points(transforms, self.nodes).index_select(0, self.neighbours.flatten()).view_as(carried)
        errors = (carried - actual).square().sum(dim=2) / self.spacing**2
        return (self.edge_weights * (errors + _RIGID_TOLERANCE**2) ** 0.25).mean()

    def torn(self, transforms: Float[Tensor, "node 16"]) -> Self:
        """Return the graph without the edges that these transforms stretch too far."""
        moved = transform_points(transforms, self.nodes)
        lengths = (moved[self.neighbours] - moved[:, None]).norm(dim=2)
        return self._replace(edge_weights=self.edge_weights * (lengths < _MAX_EDGE * self.spacing))


def nearest(points: Float[Tensor, "point 3"], queries: Float[Tensor, "query 3"], count: int) -> tuple[Tensor, Tensor]:
    """Return the distances and indices of each query's `count` nearest points. If there are fewer, the last repeats."""
    ranks = [min(rank + 1, len(points)) for rank in range(count)]
    distances, indices = scipy.spatial.KDTree(points.detach().cpu()).query(queries.detach().cpu(), ranks)
    return torch.from_numpy(distances).to(points), torch.from_numpy(indices).to(points.device)
