"""Reading and writing weight files: our own, and those that the FactorizePhys authors released."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from rppg.model.backbones.base import Backbone, build_backbone
from rppg.model.config import NetworkConfig
from rppg.model.method_choice import KIND, VERSION, read_header
from vision.core.errors import InputError, name_some
from vision.io.tensors import TensorFormat, load_torch_file

_EXTRACTOR = "rppg_feature_extractor.FeatureExtractor"
_BLOCK = "conv_block_3d.0.weight"
RELEASED_NAMES = {  # From the authors' name of each tensor to ours. Their extractor's layer 3 is a dropout.
    **{f"{_EXTRACTOR}.{layer}.{_BLOCK}": f"extractor.{index}.weight" for index, layer in enumerate((0, 1, 2, 4, 5, 6))},
    **{f"rppg_head.conv_block.{index}.{_BLOCK}": f"embedder.{index}.weight" for index in range(3)},
    "rppg_head.fsam.pre_conv_block.0.weight": "fsam.reduce.weight",
    "rppg_head.fsam.pre_conv_block.0.bias": "fsam.reduce.bias",
    "rppg_head.fsam.post_conv_block.0.conv.weight": "fsam.mix.weight",
    "rppg_head.fsam.post_conv_block.1.weight": "fsam.expand.weight",
    **{f"rppg_head.final_layer.{index}.{_BLOCK}": f"head.{index}.weight" for index in range(2)},
    "rppg_head.final_layer.2.weight": "head.2.weight",
}


def save_network(config: NetworkConfig, tensors: dict[str, Tensor], trained_on: Iterable[str], path: Path) -> None:
    """Write a backbone's settings and weights, with the fingerprints of the videos that it was trained on."""
    TensorFormat(KIND, VERSION).save(path, tensors, {"network": asdict(config), "trained_on": sorted(trained_on)})


def load_network(path: Path) -> Backbone:
    """Return the backbone in a weights file, ready for inference."""
    header = read_header(path)
    if header:
        tensors = load_file(path)
        network = build_backbone(header.config)
    else:
        tensors = _read_released(path)
        has_attention = any(name.startswith("fsam") for name in tensors)
        network = build_backbone(NetworkConfig(attention="residual" if has_attention else "none"))
        if not has_attention:  # The paper's base variant
            tensors |= network.get_submodule("fsam").state_dict(prefix="fsam.")
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:120]
        raise InputError(f"{path} does not fit {type(network).__name__} for 72x72 RGB frames ({cause}).") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite. Copy them again.")
    return network.eval().requires_grad_(False)


def _read_released(path: Path) -> dict[str, Tensor]:
    tensors = load_file(path) if path.suffix.lower() == ".safetensors" else load_torch_file(path)
    if not isinstance(tensors, Mapping) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in tensors.items()
    ):
        raise InputError(f"{path} is not a network's weights: it holds more than named tensors.")
    tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    tensors.pop("rppg_head.bias1", None)  # It is always 1, and absent from the released files.
    unknown = [name for name in tensors if name not in RELEASED_NAMES]
    if unknown:
        raise InputError(f"{path} holds another network than FactorizePhys: it has {name_some(unknown, 2)}.")
    return {RELEASED_NAMES[name]: tensor for name, tensor in tensors.items()}
