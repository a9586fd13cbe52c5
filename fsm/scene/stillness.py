"""Telling whether a capture that has times is a still scene all the same, by a short fit of small images.

The segmenter takes too much of a still scene for a subject when the cameras are far apart. A still fit instead leaves
an error that is spread evenly, unless something moves. A glossy or a plain scene can pass for moving, which is the
lesser mistake.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F

from fsm.gaussians.fitting.still.fit import fit_still
from fsm.gaussians.fitting.still.schedule import Schedule
from fsm.scene.state import SceneState
from fsm.scene.still_capture import still_capture, training_views
from vision.data.splits import evenly_spaced

_LONG_SIDE = 128
_TRIAL = Schedule(steps=500, count=8000, pseudo_share=0)
_SCORED_VIEWS = 48
_PATCH = 5
_PEAK_QUANTILE = 0.995
_MAX_PEAK_RATIO = 6  # Over the median. Four real still scenes gave 3.6 to 4.8, and five moving ones 7.8 to 26.
_HARMLESS_PEAK = 0.08  # Sharp edges leave up to 0.06 in a generated still scene. The moving ones had 0.13 or more.


def fits_as_still(state: SceneState) -> bool:
    """Tell whether a still fit leaves no patch of a typical view with much more error than the rest."""
    state = replace(state, dynamic=False)
    views = training_views(state, min(_LONG_SIDE, max(state.size_hw)))
    model = fit_still(still_capture(state, views, _TRIAL), _TRIAL, state.network.device)
    verdicts = []
    for view in evenly_spaced(views, _SCORED_VIEWS):
        errors = model.render(view.camera)[0].cpu() - view.image()
        errors = (errors - errors.flatten(1).median(dim=1).values.view(3, 1, 1)).abs().amax(dim=0)  # Without exposure
        if view.visibility:
            errors = errors.where(view.visibility().cpu() > 0.5, errors.median())
        patches = F.avg_pool2d(errors[None], min(_PATCH, *errors.shape), stride=1)
        verdicts.append(
            patches.quantile(_PEAK_QUANTILE) < max(_HARMLESS_PEAK, _MAX_PEAK_RATIO * float(patches.median()))
        )
    return bool(torch.stack(verdicts).float().mean() > 0.5)
