"""Weight files: ours, the authors' and others."""

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from rppg.model.backbones.factorizephys import FactorizePhys
from rppg.model.config import NetworkConfig
from rppg.model.method_choice import SHIPPED_FACTORIZEPHYS, read_header
from rppg.model.weights import load_network, save_network
from tests.rppg.conftest import released_layout
from vision import InputError


def test_both_file_types_and_the_base_variant_load(tmp_path, random_weights):
    network = load_network(random_weights)
    save_file(released_layout(network), tmp_path / "a.safetensors")
    assert_close(load_network(tmp_path / "a.safetensors").state_dict(), network.state_dict())
    torch.save(
        {name: value for name, value in released_layout(network).items() if "fsam" not in name}, tmp_path / "b.pth"
    )
    assert (network.config.attention, load_network(tmp_path / "b.pth").config.attention) == ("residual", "none")


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda tensors: {"conv.weight": torch.ones(1)}, "another network"),
        (lambda tensors: dict(list(tensors.items())[1:]), "does not fit"),
        (lambda tensors: {name: value[:1] for name, value in tensors.items()}, "does not fit"),
        (lambda tensors: {name: value / 0 for name, value in tensors.items()}, "not finite"),
        (lambda tensors: [1, 2], "named tensors"),
    ],
)
def test_other_weights_are_refused(tmp_path, corrupt, cause):
    torch.save(corrupt(released_layout(FactorizePhys())), tmp_path / "a.pth")
    with pytest.raises(InputError, match=cause):
        load_network(tmp_path / "a.pth")


def test_the_header_records_the_settings_and_an_older_one_means_factorizephys(tmp_path):
    config = NetworkConfig("box", lambertian=False, attention="plain")
    save_network(config, FactorizePhys(config).state_dict(), ["video"], tmp_path / "a.safetensors")
    assert read_header(tmp_path / "a.safetensors") == (config, {"video"})
    assert b"backbone" not in SHIPPED_FACTORIZEPHYS.read_bytes()
    assert isinstance(load_network(SHIPPED_FACTORIZEPHYS), FactorizePhys)
