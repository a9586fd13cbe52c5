"""Weights files: a network's tensors, with its settings in the header."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fsm.model.config import NetworkConfig
from fsm.model.network import Network
from vision.core.errors import InputError, first_line
from vision.io.tensors import TensorFormat
from vision.io.weights import find_weights

WEIGHTS_FORMAT = TensorFormat("FSM weights", version=1)
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "guided.safetensors"
_MAX_INITIALIZED_VALUES = 20_000_000  # Drawing this many random numbers takes a fraction of a second.


def save_weights(network: Network, path: Path, state: Mapping[str, Tensor] | None = None) -> None:
    """Write a network's tensors and settings to a weights file. A sharded network's tensors are given as `state`."""
    WEIGHTS_FORMAT.save(path, state or network.state_dict(), {"network": asdict(network.config)})


def load_weights(run_or_file: str | os.PathLike[str] | None) -> Network:
    """Load a weights file, a run folder's, or by default the shipped ones, for inference on the CPU."""
    path = find_weights("shipped" if run_or_file is None else run_or_file, shipped=SHIPPED_WEIGHTS)
    if path.suffix in (".pt", ".pth"):
        raise InputError(f"{path} is a PyTorch checkpoint. Convert it first with `python -m fsm import`.")
    return restore_network(path, *WEIGHTS_FORMAT.load(path))


def restore_network(path: Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> Network:
    """Build the network that a file's metadata describes. `path` is for messages."""
    try:
        network = build_unloaded(NetworkConfig.from_dict(metadata["network"]))
        network.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, InputError) as error:
        raise InputError(f"{path} is damaged: its tensors and settings disagree ({first_line(error)}).") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite. Train or copy them again.")
    return network.eval()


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
