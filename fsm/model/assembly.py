"""Networks that are built around existing tensors: those of a file, or those of a network with other settings."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fsm.model.config import NetworkConfig
from fsm.model.lacet.backbone import SharedAnchors
from fsm.model.network import Network

_MAX_INITIALIZED_VALUES = 20_000_000  # Drawing this many random numbers takes a fraction of a second.


def build_unloaded(config: NetworkConfig) -> Network:
    """Build a network whose tensors are about to be replaced, and leave the global random state as it is.

    The meta device spends no time or memory on the values, but its first use imports about 900 modules. So it serves
    only for large networks, and for damaged settings that claim one.
    """
    block_values = (12 + 4 + 3 * config.memory_expansion) * config.width**2  # Attention and MLP, and the memory layer
    patch_values = 32 * config.patch_size**2 * config.width  # The tokenizer and the decoder, roughly
    is_small = config.blocks * block_values + patch_values <= _MAX_INITIALIZED_VALUES
    with torch.random.fork_rng(devices=[]), torch.device("cpu" if is_small else "meta"):
        return Network(config)


def assemble(config: NetworkConfig, tensors: Mapping[str, Tensor]) -> Network:
    """Build a network for inference that shares `tensors`, which are those of the same architecture.

    Shared anchors are dropped if `config` has no use for them. If it needs them and there are none, they start at the
    first block's fast weights, as they do in the authors' evaluation.
    """
    network = build_unloaded(config)
    missing, _ = network.load_state_dict(tensors, strict=False, assign=True)
    if missing:
        assert all(name.startswith("backbone.shared_anchors.") for name in missing), missing
        network.backbone.shared_anchors = SharedAnchors(network.backbone.blocks[0])
    return network.eval()
