"""The training config that the authors' checkpoints carry by accident, read without OmegaConf and without running code.

Their trainer gives the optimiser its betas as an OmegaConf list. Every OmegaConf node is pickled with its parent, so a
checkpoint that has the optimiser's state has the whole config too. A file that is cut down for release may not.
"""

from pathlib import Path
from typing import Any

import torch

from fsm.model.config import NetworkConfig
from fsm.model.overrides import Overrides
from vision.core.errors import InputError
from vision.core.limits import NESTING
from vision.io.tensors import load_torch_file

_NODE_CLASSES = (
    "omegaconf.base.ContainerMetadata",
    "omegaconf.base.Metadata",
    "omegaconf.dictconfig.DictConfig",
    "omegaconf.listconfig.ListConfig",
    "omegaconf.nodes.AnyNode",
)
# A node's metadata names these types, and has a defaultdict as its cache.
_METADATA_TYPES = ("builtins.dict", "builtins.int", "builtins.list", "collections.defaultdict", "typing.Any")
_MEMORY_LAYER = ("model", "block_config", 1, "params")
_IMPORTANCES = {"abs": "mas", "sq": "ewc", "si": "si"}
_RAY_CHANNELS = {"lvsm": ["ray_o", "ray_d", "o_cross_d"], "lrm": ["nearest_pts", "ray_d"]}


class _Node:
    """Stands in for every OmegaConf class. It keeps the pickled attributes as data."""

    attributes: dict[str, Any]

    def __setstate__(self, attributes: object) -> None:
        self.attributes = attributes if isinstance(attributes, dict) else {}


def _empty_dict(*_: object) -> dict[Any, Any]:
    """Stands in for the types in a node's metadata, of which only the cache is ever called or filled."""
    return {}


def load_checkpoint(path: Path) -> Any:
    """Load a checkpoint with `weights_only=True`, and with stand-ins for its OmegaConf objects."""
    stand_ins: list[Any] = [(_Node, name) for name in _NODE_CLASSES]
    stand_ins += [(_empty_dict, name) for name in _METADATA_TYPES]
    with torch.serialization.safe_globals(stand_ins):
        return load_torch_file(path)


class AuthorsConfig:
    """The config in a checkpoint from `load_checkpoint`. It is false if there is none. `path` is for messages."""

    def __init__(self, path: Path, checkpoint: object) -> None:
        self._path = path
        self._root = _look_up(checkpoint, "optimizer", "param_groups", 0, "betas")
        for _ in range(NESTING.maximum):  # Bounded, because in a damaged file a node may be its own parent.
            self._root = _attribute(self._root, "_parent") or self._root

    def __bool__(self) -> bool:
        return isinstance(_look_up(self._root, *_MEMORY_LAYER), _Node)

    def apply(self, config: NetworkConfig, flags: Overrides) -> NetworkConfig:
        """Return `config` with the recorded settings. A key that is left out has the default of the authors' code."""
        self._require_supported(config.decoder)
        resolution = self._value(config.resolution, "model", "image_tokenizer", "image_size")
        network = {
            "resolution": resolution,
            "max_frames": self._value(256, "model", "max_frames"),
            "muon_steps": self._value(0, *_MEMORY_LAYER, "muon_update_steps"),
            "base_rate": self._value(0.01, *_MEMORY_LAYER, "base_lr"),
        }
        if "chunk_views" not in flags.network:
            network["chunk_views"] = self._chunk_views(max(1, resolution // config.patch_size) ** 2)
        recorded = Overrides(network, self._elastic_settings())
        try:
            return recorded.apply(config)
        except InputError as error:
            raise InputError(f"The training config in {self._path} cannot be used: {error}") from error

    def _require_supported(self, decoder: str) -> None:
        """Refuse variants whose tensors fit our network, but which compute something else."""
        rays = [_look_up(self._root, "model", "plucker_repr", index) for index in range(len(_RAY_CHANNELS[decoder]))]
        if rays != _RAY_CHANNELS[decoder]:
            raise InputError(f"{self._path} has another plucker_repr than {_RAY_CHANNELS[decoder]}, which we need.")
        if self._value(False, *_MEMORY_LAYER, "skip_update_on_last_subchunk"):
            raise InputError(f"{self._path} was trained with skip_update_on_last_subchunk, which we do not implement.")

    def _chunk_views(self, view_tokens: int) -> int:
        chunk_tokens = self._value(0, *_MEMORY_LAYER, "chunk_size")
        if chunk_tokens % view_tokens:
            cause = f"{self._path} has chunks of {chunk_tokens} tokens, and ours are whole views of {view_tokens}"
            raise InputError(f"{cause}. Choose a number with `fsm import --chunk-views`.")
        return int(chunk_tokens // view_tokens)

    def _elastic_settings(self) -> dict[str, Any]:
        if not self._value(False, "training", "ewc_enable"):
            return {"enabled": False}
        mode = self._value("sq", "training", "ewc_mode")
        policy = self._value("global", "training", "ewc_anchor_policy")
        streaming = "streaming-ema" if "ema" in policy else "streaming"
        return {
            "enabled": True,
            "importance": _IMPORTANCES.get(mode, mode),
            "anchor": streaming if "streaming" in policy else "global",  # Their code also takes a bare "ema" so.
            "strength": self._value(0.0, "training", "ewc_lambda_prox"),
            "importance_decay": self._value(0.95, "training", "ewc_alpha"),
            "anchor_decay": self._value(0.0, "training", "ewc_anchor_beta"),
        }

    def _value(self, default: float | str, *keys: str | int) -> Any:
        """Return a setting, which must be a number or a string as `default` is."""
        value = _look_up(self._root, *keys)
        if isinstance(value, str) and value.startswith("${"):  # A reference to another setting, such as ${model.dim}
            referenced = _look_up(self._root, *value[2:-1].split("."))
            value = value if referenced is None else referenced
        if value is None:
            return default
        if not isinstance(value, str if isinstance(default, str) else (int, float)):
            cause = f"The training config in {self._path} has a {keys[-1]} that cannot be read"
            raise InputError(f"{cause}. Save the checkpoint again without its optimizer, and give flags instead.")
        return value


def _attribute(node: object, name: str) -> Any:
    return getattr(node, "attributes", {}).get(name) if isinstance(node, _Node) else None


def _look_up(container: object, *keys: str | int) -> Any:
    """Follow keys through plain containers and OmegaConf's. Return a leaf's value, or None if there is no such key."""
    for key in keys:
        content = _attribute(container, "_content") if isinstance(container, _Node) else container
        children = dict(enumerate(content)) if isinstance(content, list) else content
        container = children.get(key) if isinstance(children, dict) else None
    is_leaf = isinstance(container, _Node) and _attribute(container, "_content") is None
    return _attribute(container, "_val") if is_leaf else container
