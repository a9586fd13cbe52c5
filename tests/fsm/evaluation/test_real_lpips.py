"""LPIPS with the real VGG16. These tests download nothing: `fsm evaluate --lpips` fetches it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
from torch.utils.data import default_collate
from torchmetrics.functional.image import learned_perceptual_image_patch_similarity

from fsm.evaluation.lpips_weights import load_vgg16_stages
from fsm.evaluation.metrics import Lpips
from fsm.model.config import NetworkConfig
from fsm.training import FsmModule
from tests.fsm.conftest import TINY
from tests.fsm.training.test_fit import scene_data
from vision.core.errors import InputError
from vision.io.pixels import from_pixels

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lpips():
    try:
        return Lpips(download=False)
    except InputError as error:
        pytest.skip(str(error))


def test_values_and_gradients_agree_with_torchmetrics_and_survive_bfloat16(lpips, truth, monkeypatch):
    features = torch.nn.Sequential(*(layer for stage in load_vgg16_stages(download=False) for layer in stage))
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: SimpleNamespace(features=features))
    truths, images = from_pixels(truth.images[:2])[:, None, :, :32, :32]
    images.requires_grad_()
    theirs = learned_perceptual_image_patch_similarity(images, truths, "vgg", "none", normalize=True).view(1)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        mixed = lpips(images, truths)
    distances = (lpips(images, truths), theirs, mixed)
    ours_gradient, their_gradient, mixed_gradient = (torch.autograd.grad(d, images)[0].flatten() for d in distances)
    torch.testing.assert_close(distances[0], theirs)
    torch.testing.assert_close(ours_gradient, their_gradient)
    torch.testing.assert_close(mixed, theirs, rtol=0.02, atol=0)
    assert torch.cosine_similarity(mixed_gradient, their_gradient, dim=0) > 0.95


def test_training_with_it_gives_a_lower_lpips_than_training_without(lpips, monkeypatch):
    monkeypatch.setattr(FsmModule, "log", lambda *_, **__: None)
    config = NetworkConfig(**TINY)
    batch = default_collate([scene_data(config).train.draw(0, np.random.default_rng(0))])
    distances = []
    for weight in (0, 0.5):
        torch.manual_seed(0)
        module = FsmModule(config, lpips_weight=weight)
        module.setup("fit")
        optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
        for _ in range(30):
            optimizer.zero_grad()
            module.training_step(batch, 0).backward()
            optimizer.step()
        images = module.network(batch.inputs, batch.targets.cameras, batch.targets.size_hw).images
        distances.append(lpips(images[0], batch.targets.images[0]).mean().item())
    assert distances[1] < distances[0]  # They would be equal if no gradient reached the network.
