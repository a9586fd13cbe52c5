"""The guided loss by hand, on an image of 4×4 pixels, which is one cell of the coarse stages."""

import math
from types import SimpleNamespace

import pytest
import torch

from fsm.model.decoders.guided.loss import Stages, depth_loss, image_loss

STAGES = Stages(
    sources=SimpleNamespace(sweep_range=torch.tensor([[1.0, 3]]), parallax_px=torch.tensor([10.0])),
    readout=SimpleNamespace(image=torch.full((1, 3, 1, 1), 0.1), disparity=torch.full((1, 1, 1, 1), 0.25)),
    coarse=SimpleNamespace(
        image=torch.full((1, 3, 1, 1), 0.7), log_probs=torch.tensor([0.1, 0.2, 0.3, 0.4]).log().view(1, 1, 1, 4)
    ),
    fine=SimpleNamespace(
        sample_disparities=torch.tensor([0.35, 0.75]).view(1, 2, 1, 1).expand(1, 2, 4, 4),
        probs=torch.tensor([0.75, 0.25]).view(1, 2, 1, 1).expand(1, 2, 4, 4),
    ),
)


def test_the_image_loss():
    # The final image is off by 0.1, the coarse sweep's by 0.2 and the readout's by 0.4.
    expected = math.log(0.0101) + 0.2 * math.log(0.0401) + 0.15 * math.log(0.1601)
    loss = image_loss(torch.full((1, 3, 4, 4), 0.6), STAGES, torch.full((1, 3, 4, 4), 0.5))
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize("known_rows", [4, 1, 0])
def test_the_depth_loss_counts_only_known_depths(known_rows):
    # Inverse depth 1.9 is disparity 0.45. The planes are at 0.125, 0.375, 0.625 and 0.875, so it is 0.3 of the way
    # from the second to the third. The fine samples miss it by 0.1 and 0.3, which is 1 and 3 pixels.
    coarse = -(0.7 * math.log(0.2) + 0.3 * math.log(0.3))
    fine = 0.75 * math.log(2) + 0.25 * math.log(4)
    readout = 0.45 - 0.25
    inverse_depths = torch.zeros(1, 4, 4)
    inverse_depths[:, :known_rows] = 1.9
    expected = known_rows / 4 * (0.3 * coarse + 0.3 * fine + 0.5 * readout)
    assert depth_loss(STAGES, inverse_depths).item() == pytest.approx(expected)
