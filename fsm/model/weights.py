"""Weights files: a network's tensors, with its settings in the header."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from fsm.model.assembly import build_unloaded
from fsm.model.checkpoint_import import import_checkpoint
from fsm.model.config import NetworkConfig
from fsm.model.network import Network
from vision.core.errors import InputError, first_line
from vision.io.cache import cache_folder, cached
from vision.io.hub import is_hub_address
from vision.io.tensors import TensorFormat
from vision.io.weights import find_weights

WEIGHTS_FORMAT = TensorFormat("FSM weights", version=2)
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "guided.safetensors"
_CONVERSION_VERSION = 1  # Raise it when `import_checkpoint` gives another result, so that caches are not reused.


def save_weights(network: Network, path: Path, state: Mapping[str, Tensor] | None = None) -> None:
    """Write a network's tensors and settings to a weights file. A sharded network's tensors are given as `state`."""
    WEIGHTS_FORMAT.save(path, state or network.state_dict(), {"network": asdict(network.config)})


def load_weights(run_or_file: str | os.PathLike[str] | None) -> Network:
    """Load a weights file, a run folder's, or by default the shipped ones, for inference on the CPU.

    An `hf://` address may also name one of the authors' checkpoints.
    """
    name = "shipped" if run_or_file is None else run_or_file
    path = find_weights(name, shipped=SHIPPED_WEIGHTS)
    if path.suffix in (".pt", ".pth"):
        if not is_hub_address(name):
            raise InputError(f"{path} is a PyTorch checkpoint. Convert it first with `python -m fsm import`.")
        path = _converted(path)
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


def _converted(checkpoint: Path) -> Path:
    """Return the weights file for a checkpoint in the hub's cache, which is converted on its first use."""
    # The hub stores a file under the hash of its content or of its commit. The name may give the resolution.
    key = hashlib.sha256(os.fsencode(f"{_CONVERSION_VERSION} {checkpoint.resolve()} {checkpoint.name}")).hexdigest()
    path = cache_folder("imported-weights") / f"{key[:32]}.safetensors"
    return cached(path, lambda: save_weights(import_checkpoint(checkpoint), path))
