"""Choosing a method and its weights file, and reading the file's header. None of this needs PyTorch."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from rppg.model.config import NetworkConfig
from rppg.signal.methods import METHODS, OUR_NETWORK, RELEASED_NETWORK
from vision.core.errors import InputError, first_line
from vision.core.settings import require_one_of
from vision.io.headers import HEADER_KEY, check_header
from vision.io.text import parse_json
from vision.io.weights import find_weights

SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights" / "beamformer.safetensors"
SHIPPED_FACTORIZEPHYS = SHIPPED_WEIGHTS.with_stem("factorizephys")  # What `shipped` means for training that backbone
KIND = "rppg weights"
VERSION = 2  # Version 1 has only FactorizePhys with the reconstructed formulas, and no mesh warp.
_TRUSTED_VARIABLE = "TRIFOCAL_BACKBONES"


class Header(NamedTuple):
    """What a weights file of ours says about its network."""

    config: NetworkConfig = NetworkConfig()
    trained_on: frozenset[str] = frozenset()  # the videos' fingerprints, so that evaluation can leave them out


class Method(NamedTuple):
    """A classical method, or a network with its weights file."""

    name: str
    weights: Path | None = None
    header: Header = Header()


def choose_method(name: str | None, weights: str | os.PathLike[str] | None, default: str = OUR_NETWORK) -> Method:
    """Return the method that a user means by a name, by weights, or by both. Weights imply their own method."""
    require_one_of("The method", name or default, METHODS)
    if weights is None and name == RELEASED_NETWORK:
        raise InputError(f"The method {name} needs --weights.")
    if weights is None and (name or default) != OUR_NETWORK:
        return Method(name or default)
    if name not in (None, OUR_NETWORK, RELEASED_NETWORK):
        raise InputError(f"The method {name} has no weights. Leave out either --method or --weights.")
    path = find_weights(weights or "shipped", shipped=SHIPPED_WEIGHTS)
    header = read_header(path)
    implied = OUR_NETWORK if header else RELEASED_NETWORK
    if name not in (None, implied):
        raise InputError(f"{path} is not for {name}. Leave out --method, or give {implied}.")
    return Method(implied, path, header or Header())


def read_header(path: Path) -> Header | None:
    """Return the header of one of our weights files, or None for a file from elsewhere."""
    if path.suffix.lower() != ".safetensors":
        return None
    try:
        with safe_open(path, framework="np") as file:
            text = (file.metadata() or {}).get(HEADER_KEY)
        if text is None:
            return None
        metadata = parse_json(text, f"The header of {path}")
        check_header(path, metadata, KIND, VERSION)
        header = Header(NetworkConfig(**metadata["network"]), frozenset(metadata["trained_on"]))
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Copy it again.") from error
    _require_trusted(path, header.config.backbone)
    return header


def _require_trusted(path: Path, backbone: str) -> None:
    """Importing a module runs it, so a file alone must not be able to cause that."""
    module = backbone.rpartition(":" if ":" in backbone else ".")[0]
    if module and module not in sys.modules and backbone not in os.environ.get(_TRUSTED_VARIABLE, "").split(","):
        cause = f"{path} needs the backbone {backbone}, and importing that runs its code."
        raise InputError(f"{cause} If you trust it, set {_TRUSTED_VARIABLE}={backbone}, or import it first.")
