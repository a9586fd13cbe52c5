"""Converting checkpoints of the authors' FSM code, and of LaCT, to our weights file."""

import logging
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from fsm.model.assembly import assemble, build_unloaded
from fsm.model.authors_config import AuthorsConfig, load_checkpoint
from fsm.model.config import ElasticConfig, NetworkConfig
from fsm.model.decoders.lrm import GAUSSIAN_CHANNELS
from fsm.model.lacet.fast_weights import FastWeights
from fsm.model.lacet.tokens import NEAREST_POINT_RAYS, PLUCKER_RAYS
from fsm.model.network import Network
from fsm.model.overrides import NETWORK_SETTINGS, Overrides, as_flags
from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some

logger = logging.getLogger(__name__)
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_checkpoint_wrapped_module)\.")
_BLOCK_KEY = re.compile(r"blocks\.(\d+)\.module_list\.(.+)")
_OUTER_NAMES = {
    "input_linear.weight": "backbone.tokenizer.project.weight",
    "input_layernorm.weight": "backbone.tokenizer.norm.weight",
    "image_token_decoder.0.weight": "decoder.norm.weight",
    "image_token_decoder.1.weight": "decoder.to_pixels.weight",
}
_BLOCK_NAMES = {
    "0.ln.weight": "attention_norm.weight",
    "0.f.to_qkv.weight": "attention.to_qkv.weight",
    "0.f.q_norm.weight": "attention.query_norm.weight",
    "0.f.k_norm.weight": "attention.key_norm.weight",
    "0.f.c_proj.weight": "attention.output.weight",
    "1.ln.weight": "memory_norm.weight",
    "1.f.to_qkv.weight": "memory.to_qkv.weight",
    "1.f.lr_fc.weight": "memory.to_rates.weight",
    "1.f.lr_fc.bias": "memory.to_rates.bias",
    "1.f.w0": "memory.gate",
    "1.f.w1": "memory.down",
    "1.f.w2": "memory.up",
    "1.f.o_norm.weight": "memory.output_norm.weight",
    "1.f.c_proj.weight": "memory.output.weight",
    "2.ln.weight": "mlp_norm.weight",
    "2.f.c_fc.weight": "mlp.0.weight",
    "2.f.c_proj.weight": "mlp.2.weight",
}
_STATIC_CHANNELS = PLUCKER_RAYS.input_channels - 1  # LaCT and the static FSM models have no time channel.


def import_checkpoint(path: Path, *, elastic: Mapping[str, Any] | None = None, **settings: Any) -> Network:
    """Build a network from a checkpoint, and log the settings that its tensors' shapes do not reveal.

    Those come from `settings` and `elastic`, which are named as in `NetworkConfig` and `ElasticConfig`. Any other comes
    from the training config if the checkpoint has it, or else is that of the released models.
    """
    flags = Overrides(settings, elastic or {})
    checkpoint = load_checkpoint(path)
    tensors = _rename_tensors(path, checkpoint)
    try:
        shape = _infer_architecture(tensors)
        pixel_weights = tensors["backbone.tokenizer.project.weight"].unflatten(1, (shape["patch_size"] ** 2, -1))
    except (KeyError, ValueError, TypeError, RuntimeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{path} is not a whole checkpoint: {error} is missing or misshapen.") from error
    is_static = pixel_weights.shape[-1] == _STATIC_CHANNELS
    if is_static:  # The time channel gets zero weight.
        tensors["backbone.tokenizer.project.weight"] = F.pad(pixel_weights, (0, 1)).flatten(1)
    anchors = _stored_anchors(path, checkpoint)
    config = _released_config(path, shape, flags, is_static=is_static, has_anchors=bool(anchors))
    _check_shapes(path, tensors | anchors, config)

    recorded = AuthorsConfig(path, checkpoint)
    if recorded:
        config = recorded.apply(config, flags)
    config = flags.apply(config)
    log_warnings(flags.warnings(config), __name__)
    if not anchors:
        is_whole = "now_iters" in checkpoint or "optimizer" in checkpoint
        _warn_of_missing_anchors(path, config, may_be_stripped=not (is_whole or is_static or flags.elastic))
    source = "come from its training config" if recorded else "are not in it, and are assumed"
    used = as_flags(config, *NETWORK_SETTINGS)
    logger.info("Unless you gave them to `fsm import`, these settings of %s %s: %s", path.name, source, used)
    return assemble(config, {name: tensor.float() for name, tensor in (tensors | anchors).items()})


def convert_key(key: str) -> str:
    """Translate the name of one of the authors' tensors. An unknown key is returned unchanged."""
    match = _BLOCK_KEY.fullmatch(key)
    if match and match[2] in _BLOCK_NAMES:
        return f"backbone.blocks.{match[1]}.{_BLOCK_NAMES[match[2]]}"
    return _OUTER_NAMES.get(key, key)


def _rename_tensors(path: Path, checkpoint: object) -> dict[str, Tensor]:
    """Return the network's tensors under our names, from a whole checkpoint or from only its `model` entry."""
    state = checkpoint.get("model", checkpoint) if isinstance(checkpoint, dict) else None
    state = _strip_wrappers(state) if isinstance(state, dict) else {}
    if "input_linear.weight" not in state:
        raise InputError(f"{path} is not an FSM or LaCT checkpoint: it has no input_linear.weight.")
    return {convert_key(key): value for key, value in state.items() if not key.startswith("loss_mgr.")}


def _strip_wrappers(state: dict[Any, Any]) -> dict[str, Any]:
    """Remove the prefixes that DDP, compilation and activation checkpointing add."""
    return {_WRAPPERS.sub("", str(key)): value for key, value in state.items()}


def _infer_architecture(tensors: dict[str, Tensor]) -> dict[str, Any]:
    width, patch_values = tensors["backbone.tokenizer.project.weight"].shape
    outputs = len(tensors["decoder.to_pixels.weight"])
    is_lrm = outputs * NEAREST_POINT_RAYS.input_channels == patch_values * GAUSSIAN_CHANNELS
    patch_size = math.isqrt(outputs // (GAUSSIAN_CHANNELS if is_lrm else 3))
    channels = [NEAREST_POINT_RAYS.input_channels] if is_lrm else [PLUCKER_RAYS.input_channels, _STATIC_CHANNELS]
    if patch_values / patch_size**2 not in channels:
        raise ValueError("input_linear.weight")
    heads, size, hidden = tensors["backbone.blocks.0.memory.gate"].shape
    return {
        "decoder": "lrm" if is_lrm else "lvsm",
        "patch_size": patch_size,
        "width": width,
        "blocks": sum(name.endswith(".memory.gate") for name in tensors),
        "attention_head_size": len(tensors["backbone.blocks.0.attention.query_norm.weight"]),
        "memory_heads": heads,
        "memory_expansion": hidden // size,
    }


def _released_config(
    path: Path, shape: dict[str, Any], flags: Overrides, *, is_static: bool, has_anchors: bool
) -> NetworkConfig:
    """Return the settings of the released models, at the resolution of `flags`, of the file's name, or else of 256."""
    # A name such as `features2.pt` holds a number that is no resolution.
    in_name = [side for side in map(int, re.findall(r"res(\d+)", path.name)) if side and not side % shape["patch_size"]]
    resolution = flags.network.get("resolution") or (in_name[0] if in_name else 256)
    is_lact = is_static and not has_anchors
    return NetworkConfig(
        resolution=resolution,
        chunk_views=0 if is_lact else 8,
        max_frames=128 if resolution <= 128 else 256,
        elastic=ElasticConfig(enabled=has_anchors, importance="si", anchor="streaming-ema", state="shared"),
        **shape,
    )


def _stored_anchors(path: Path, checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    """Return the first block's anchors and importances, which the trainer saves only if the elastic step is on.

    They date from the start of the training run, so they cannot be rebuilt from the weights.
    """
    buffers = checkpoint.get("ewc_buffers")
    if buffers is None:
        return {}
    tensors = {}
    try:
        stored = _strip_wrappers(buffers)["blocks.0.module_list.1.f"]
        for index, matrix in enumerate(FastWeights._fields):
            tensors[f"backbone.shared_anchors.{matrix}_anchor"] = stored[f"w{index}_star"]
            tensors[f"backbone.shared_anchors.{matrix}_importance"] = stored[f"F{index}"]
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a whole checkpoint: its ewc_buffers lack the first block's.") from error
    return tensors


def _check_shapes(path: Path, tensors: dict[str, Tensor], config: NetworkConfig) -> None:
    expected = {name: tensor.shape for name, tensor in build_unloaded(config).state_dict().items()}
    found = {name: getattr(tensor, "shape", None) for name, tensor in tensors.items()}
    wrong = sorted(name for name in expected | found if name not in found or expected.get(name, ()) != found[name])
    if wrong:
        raise InputError(f"{path} has missing, extra or misshapen tensors: {name_some(wrong)}.")


def _warn_of_missing_anchors(path: Path, config: NetworkConfig, *, may_be_stripped: bool) -> None:
    if config.elastic.is_shared:
        logger.warning(
            "%s has no ewc_buffers, so the anchors start at the first block's weights, as in the authors' evaluation. "
            "Those of a training run differ, and give other images.",
            path,
        )
    elif may_be_stripped:
        logger.warning(
            "%s has no ewc_buffers, so the elastic step is off. If the model was trained with it, import the whole "
            "checkpoint and not only its `model` entry, or pass --elastic to `fsm import`.",
            path,
        )
