"""The stages that train the ray table's readout and its blend."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from fsm.model.config import GuidedConfig, NetworkConfig
from fsm.training import FsmModule, ViewSampling
from fsm.training.generated_samples import GeneratedScenes
from fsm.training.samples import SampleMaker
from tests.fsm.conftest import TINY
from vision.core.errors import InputError

NETWORK = NetworkConfig(**TINY | {"decoder": "guided"}, guided=GuidedConfig(resolution=32, table_slots=5000))


@pytest.fixture(scope="module")
def batch():
    sampling = ViewSampling(inputs=6, targets=2, keep_views=3)
    scenes = GeneratedScenes(SampleMaker(sampling, (32, 32), causal=False, uses_source_views=True, training=True))
    return default_collate([scenes.draw(0, np.random.default_rng(seed)) for seed in range(2)])


def test_a_sample_keeps_a_few_of_its_inputs(batch):
    assert all(2 <= len(views.sweep_ranges) <= 3 for views in batch.source_views())
    assert [len(views.sweep_ranges) for views in batch.all_views()] == [6, 6]


@pytest.mark.parametrize(
    ("trains", "parts"),
    [
        ("table", {"table_readout"}),
        ("table-blend", {"table_readout", "table_blend"}),
        ("network", {"tokenizer", "blocks", "recall", "coarse", "fine", "blend"}),
    ],
)
def test_each_stage_gives_gradients_to_exactly_what_it_leaves_unfrozen(batch, trains, parts, monkeypatch):
    module = FsmModule(NETWORK, trains=trains)
    monkeypatch.setattr(module, "log", lambda *_, **__: None)
    module.training_step(batch, 0).backward()
    parameters = dict(module.network.named_parameters())
    assert all(parameter.requires_grad == (parameter.grad is not None) for parameter in parameters.values())
    assert {name.split(".")[1] for name, parameter in parameters.items() if parameter.requires_grad} == parts
    assert all(torch.isfinite(parameter.grad).all() for parameter in parameters.values() if parameter.requires_grad)


def test_a_network_without_a_table_is_refused():
    with pytest.raises(InputError, match="no ray table"):
        FsmModule(NetworkConfig(), trains="table")
