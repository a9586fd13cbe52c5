"""Moving Gaussians together with their nodes' trajectories, and the kinds of step that fit them to one image."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.moving.assembly import Animation
from fsm.gaussians.fitting.moving.nodes import NodeGraph
from fsm.gaussians.fitting.moving.sets import GaussianSet, SkinnedSet
from fsm.gaussians.fitting.moving.trajectories import Trajectories
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import Gaussians, Pinhole, Raster, rasterize

Loss = Callable[[Raster], Tensor]
_HUBER_BETA = 0.02
_RIGIDITY = 2e-3
_MOVING_MEANS_RATE = 0.3  # Factors of the learning rate of the means, which start near the true surface.
_STILL_MEANS_RATE = 0.2


def image_loss(image: Float[Tensor, "3 height width"], target: Tensor) -> Tensor:
    """Return a Huber loss, which is linear for all but the smallest errors."""
    return F.smooth_l1_loss(image, target, beta=_HUBER_BETA)


def random_backgrounds(count: int, device: torch.device) -> Float[Tensor, "count 3 1 1"]:
    """Return a colour for each step to render over. Over black, a hole would do for whatever is dark."""
    return torch.rand(count, 3, 1, 1, generator=torch.Generator().manual_seed(0)).to(device)


class Subject:
    """Whatever moves. It starts with a single knot, at which it is in its canonical pose.

    `smoothness` weighs the accelerations of its nodes against the images.
    """

    def __init__(self, gaussians: GaussianParameters, node_count: int, knot: int, smoothness: float) -> None:
        self._smoothness = smoothness
        graph = NodeGraph.covering(gaussians, node_count)
        self.gaussians = SkinnedSet(gaussians, *graph.bind(gaussians.means))
        self.paths = Trajectories(graph, knot)

    def posed(self, knot: int) -> GaussianParameters:
        """Return the Gaussians at a knot, without gradients."""
        return self.gaussians.posed(self.paths.transforms(knot).detach(), frozen=True)

    @torch.enable_grad()
    def step_pose(self, knot: int, camera: Pinhole, loss: Loss, lr_factor: float) -> None:
        """Improve the nodes' motion at a knot, and leave the Gaussians as they are."""
        transforms = self.paths.transforms(knot)
        raster = rasterize(self.gaussians.posed(transforms, frozen=True).activate(0, camera.centre), camera)
        (loss(raster) + self._priors(knot, transforms)).backward()
        self.paths.step(lr_factor)

    @torch.enable_grad()
    def step(
        self, knot: int, camera: Pinhole, loss: Loss, lr_factor: float, still: GaussianSet | None = None
    ) -> Raster:
        """Improve the motion, the Gaussians, and any `still` ones, which are rendered with them. Return the render."""
        transforms = self.paths.transforms(knot)
        activated = self.gaussians.posed(transforms).activate(0, camera.centre)
        if still:
            activated = Gaussians(
                *map(torch.cat, zip(still.gaussians.activate(0, camera.centre), activated, strict=True))
            )
        raster = rasterize(activated, camera)
        (loss(raster) + self._priors(knot, transforms)).backward()
        self.paths.step(lr_factor)
        self.gaussians.step(lr_factor, camera.centre, means=_MOVING_MEANS_RATE)
        if still:
            still.step(lr_factor, camera.centre, means=_STILL_MEANS_RATE)
        return raster

    @torch.no_grad()
    def tear(self, knot: int) -> None:
        """Cut the ties between things that have parted, such as a hand and a ball, or a thread would join them."""
        transforms = self.paths.transforms(knot)
        self.paths.graph = self.paths.graph.torn(transforms)
        self.gaussians.release_strays(transforms, self.paths.graph.spacing)

    @torch.no_grad()
    def animation(self, shown: range) -> Animation:
        """Return the result, which is rendered at the knots that are `shown`."""
        poses = {knot: self.paths.at(knot) for knot in self.paths.translations}
        return Animation(self.gaussians, self.paths.graph.nodes, poses, shown)

    def _priors(self, knot: int, transforms: Tensor) -> Tensor:
        rigidity_loss = self.paths.graph.rigidity_loss(transforms)
        return _RIGIDITY * rigidity_loss + self._smoothness * self.paths.smoothness_loss(knot)
