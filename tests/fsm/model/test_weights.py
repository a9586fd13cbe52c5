import subprocess
import sys

import pytest
import torch

from fsm.model import assembly
from fsm.model.config import ElasticConfig
from fsm.model.weights import load_weights, save_weights
from tests.conftest import ROOT
from tests.fsm.conftest import tiny_network
from tests.fsm.model.conftest import render


@pytest.mark.parametrize("counts_as_large", [False, True])
def test_loading_restores_the_network_and_draws_no_random_numbers(counts_as_large, tmp_path, monkeypatch):
    network = tiny_network(elastic=ElasticConfig(state="shared"))
    save_weights(network, tmp_path / "tiny.safetensors")
    if counts_as_large:
        monkeypatch.setattr(assembly, "_MAX_INITIALIZED_VALUES", 0)
    random_state = torch.get_rng_state()
    loaded = load_weights(tmp_path / "tiny.safetensors")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(render(loaded), render(network))


@pytest.mark.slow
def test_loading_the_shipped_weights_does_not_import_the_compiler():
    program = "import sys; from fsm.model.weights import load_weights; load_weights(None); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "fsm.model.network" in modules
    assert not {"sympy", "torch._dynamo"} & set(modules)
