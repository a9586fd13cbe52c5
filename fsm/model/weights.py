"""Weights files: a network's tensors, with its settings in the header."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from fsm.model.assembly import build_unloaded
from fsm.model.config import NetworkConfig
from fsm.model.network import Network
from vision.core.errors import InputError, first_line
from vision.io.tensors import TensorFormat
from vision.io.weights import find_weights

WEIGHTS_FORMAT = TensorFormat("FSM weights", version=1)
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "guided.safetensors"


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
