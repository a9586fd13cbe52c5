import huggingface_hub
import pytest
import torch

from fsm.model.config import GuidedConfig, NetworkConfig
from fsm.model.network import Network
from fsm.model.weights import save_weights

TINY = {"decoder": "lvsm", "resolution": 16, "patch_size": 4, "width": 16, "blocks": 2, "attention_head_size": 8}


def tiny_network(**changes):
    """Make a tiny network, with weights large enough that every input matters to the output."""
    torch.manual_seed(0)
    network = Network(NetworkConfig(**{**TINY, "chunk_views": 2, **changes}))
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    return network


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_weights(tiny_network(), path)
    return path


def untrained_guided(**changes):
    """Make a guided network. Its stages start from their fixed rules, so it already renders a fair image."""
    torch.manual_seed(0)
    return Network(NetworkConfig(**{**TINY, "decoder": "guided", **changes}))


@pytest.fixture(scope="session")
def guided_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "guided.safetensors"
    save_weights(untrained_guided(causal=True, guided=GuidedConfig(resolution=48)), path)
    return path


@pytest.fixture(scope="session")
def causal_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "causal.safetensors"
    save_weights(tiny_network(causal=True, chunk_views=3), path)
    return path


@pytest.fixture
def no_vgg16(tmp_path, monkeypatch):
    """Empty both caches in which LPIPS looks, and cut the connection. Return where torchvision keeps its file."""

    def offline(*_):
        raise OSError("Name or service not known")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    (tmp_path / "torch/hub/checkpoints").mkdir(parents=True)
    return tmp_path / "torch/hub/checkpoints/vgg16-397923af.pth"


@pytest.fixture
def random_vgg16(no_vgg16):
    """Put random convolutions where torchvision keeps VGG16, and return them."""
    from torchvision.models import vgg

    features = vgg.make_layers(vgg.cfgs["D"])
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)  # So that the last stages still depend on the image.
    torch.save(features.state_dict(prefix="features."), no_vgg16)
    return features
