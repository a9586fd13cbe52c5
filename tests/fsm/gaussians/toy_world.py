"""A patterned ball that flies along x before a patterned wall, made of Gaussians so that it renders at once."""

import torch
import torch.nn.functional as F

from fsm.gaussians.fitting.views import TrainingView
from fsm.gaussians.model import GaussianModel, Placement, View
from fsm.gaussians.parameters import GaussianParameters, concatenate
from fsm.gaussians.spherical_harmonics import rgb_to_harmonics
from vision.geometry.poses import look_along

SIZE = (48, 64)
RADIUS = 0.35
WALL_Z = 1.5


def opaque(means, scale, colours):
    log_scales = torch.full_like(means, scale).log()
    count = len(means)
    return GaussianParameters(
        means, log_scales, torch.ones(count, 4), torch.full((count,), 3.0), rgb_to_harmonics(colours)
    )


def ball(time, flight):
    """It passes the origin at time 0.5, and flies as far as `flight` in all."""
    directions = F.normalize(torch.randn(500, 3, generator=torch.Generator().manual_seed(0)))
    colours = torch.tensor([0.8, 0.2, 0.2]) + 0.15 * (4 * directions).sin()
    return opaque(RADIUS * directions + torch.tensor([flight * (time - 0.5), 0, 0]), 0.04, colours)


def wall():
    grid = torch.cartesian_prod(torch.arange(-5, 5, 0.16), torch.arange(-4, 4, 0.16))
    shades = torch.rand(len(grid), 1, generator=torch.Generator().manual_seed(1))
    return opaque(F.pad(grid, (0, 1), value=WALL_Z), 0.1, torch.tensor([0.1, 0.3, 0.3]) + 0.5 * shades)


def camera(centre, time):
    """It looks at the origin."""
    centre = torch.tensor(centre, dtype=torch.float64)
    pose = look_along(centre, -centre, centre.new_tensor([0, 1, 0]))
    return View(pose, centre.new_tensor([64, 64, 32, 24]), SIZE, time)


def render(view, *parts, background=0.0):
    """Return the image and the depth."""
    return GaussianModel(concatenate(parts), Placement((0, 0, 0), 1, 0.1), background).render(view)


def training_view(view, image):
    return TrainingView(view, lambda: image.clamp(0, 1))


def ball_error(model, view, flight, *others, background=0.0):
    """Return a model's mean error on the ball's pixels, over that of a picture in which the ball has vanished."""
    truth, _ = render(view, ball(view.time, flight), *others, background=background)
    without, _ = render(view, ball(9, 99), *others, background=background)
    on_ball = (truth - without).abs().amax(dim=0) > 0.2
    return float((model.render(view)[0] - truth)[:, on_ball].abs().mean() / (without - truth)[:, on_ball].abs().mean())
