"""The guided decoder's stages together."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map
from torch.utils.data import default_collate

from fsm.model.config import GuidedConfig
from fsm.model.decoders.guided.detail import lost_detail, reference_lost_detail
from fsm.model.decoders.guided.source_batch import load_images
from fsm.training import ViewSampling, scene_data
from tests.fsm.conftest import untrained_guided
from vision.training.muon import MuonAdamW

SMALL = GuidedConfig(resolution=32, sources=4, planes=8)


@pytest.fixture(scope="module")
def batch():
    """A static scene and a dynamic one."""
    train = scene_data(untrained_guided(guided=SMALL).config, views=ViewSampling(6, 2)).train
    by_motion = {}
    for seed in range(10):
        sample = train.draw(0, np.random.default_rng(seed))
        by_motion.setdefault(sample.dynamic, sample)
        if len(by_motion) == 2:
            break
    return default_collate([by_motion[False], by_motion[True]])


def render(network, batch):
    return network(batch.inputs, batch.targets.cameras, batch.targets.size_hw, batch.source_views())


def test_a_render_depends_on_neither_other_targets_nor_other_samples(batch):
    network = untrained_guided(guided=SMALL)
    one_target = batch.targets.cameras.at((slice(1), slice(1, 2)))
    alone = network(batch.inputs.at(slice(1)), one_target, source_views=batch.source_views()[:1])
    assert_close(alone.images[0, 0], render(network, batch).images[0, 1], atol=1e-3, rtol=0)


def test_the_image_alone_trains_every_stage_and_the_memory(batch):
    network = untrained_guided(guided=SMALL)
    (render(network, batch).images - batch.targets.images).square().mean().backward()
    unreached = {name for name, tensor in network.named_parameters() if not tensor.grad.any()}
    assert unreached <= {"decoder.coarse.to_logit.bias"}  # A softmax follows it.


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_few_steps_lower_the_loss(device, autocast, batch):
    network = untrained_guided(guided=replace(SMALL, planes=16)).to(device)
    batch = tree_map(lambda tensor: tensor.to(device), batch)
    optimizer = MuonAdamW(network, 0.003)
    losses = []
    for _ in range(4):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = network.decoder.loss(render(network, batch), batch.targets.images, batch.inverse_depths)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.05


@torch.no_grad()
def test_the_kernel_for_fine_detail_agrees_with_its_reference(batch):
    sources = render(untrained_guided(guided=SMALL), batch).intermediates.sources
    count, views = sources.images.shape[:2]
    sources = sources._replace(images=load_images(sources.selected, (13, 11)))
    torch.manual_seed(0)
    positions = 0.7 * torch.randn(count, views, 9, 7, 2)  # Some lie outside the frame.
    weights = torch.rand(count, views, 9, 7) * (torch.rand(count, views, 1, 1) > 0.3)
    arguments = sources, positions, weights, (30, 26), (41, 35)
    expected = reference_lost_detail(*arguments)
    assert expected.std() > 0.02
    assert_close(lost_detail(*arguments), expected, atol=1e-3, rtol=0)
