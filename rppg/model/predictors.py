"""From a chunk of crops to its BVP signal. ONNX Runtime runs the shipped weights, which spares PyTorch's import."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.crops import Crop
from rppg.faces.clip import TrackedClip
from rppg.model.method_choice import SHIPPED_WEIGHTS, Method
from rppg.signal.filters import band_pass
from vision.geometry.quads import Floats

if TYPE_CHECKING:
    from rppg.model.backbones.base import Backbone
    from rppg.model.paper.network import PaperNetwork

Predictor = Callable[[Sequence[Crop]], Floats]  # Gives one value fewer than it takes crops.
SHIPPED_ONNX = SHIPPED_WEIGHTS.with_suffix(".onnx")


def load_predictor(method: Method, device: str) -> Predictor:
    """Load a method's network. The shipped one is too small to repay a GPU's start, so `auto` means the CPU."""
    if method.weights == SHIPPED_WEIGHTS and device in ("auto", "cpu"):
        return _load_onnx()
    if method.header.config.formulas == "paper":
        return partial(_predict_as_in_paper, load_paper_network(method, device))
    backbone = _load_backbone(method, device)
    return lambda crops: backbone.predict(_stack_faces(crops), np.array([crop.yaw_deg for crop in crops]))


def load_paper_network(method: Method, device: str) -> "PaperNetwork":
    """Load weights that have the paper's formulas."""
    from rppg.model.paper.network import PaperNetwork

    backbone = _load_backbone(method, device)
    return PaperNetwork(backbone).to(next(backbone.parameters()).device)


def _load_backbone(method: Method, device: str) -> "Backbone":
    from rppg.model.weights import load_network
    from vision.core.devices import choose_device

    assert method.weights is not None
    return load_network(method.weights).to(choose_device(device))


def _load_onnx() -> Predictor:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Decoding and tracking need the other cores.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # Both would hold on to their peak.
    session = onnxruntime.InferenceSession(SHIPPED_ONNX, options, providers=["CPUExecutionProvider"])
    return lambda crops: session.run(None, {"frames": _stack_faces(crops)})[0].astype(np.float64)


def _predict_as_in_paper(network: "PaperNetwork", crops: Sequence[Crop]) -> Floats:
    """The network predicts differences, which are added up."""
    columns = ([getattr(crop, name) for crop in crops] for name in ("window", "anchors", "yaw_deg", "rotation", "seen"))
    windows, anchors, yaws_deg, rotations, valid = map(np.array, columns)
    frames = np.rint(_stack_faces(crops)).astype(np.uint8)
    differences = network.predict(TrackedClip(0, frames, windows, anchors, anchors, yaws_deg, rotations, valid))[:-1]
    return band_pass(np.cumsum(differences) - differences)


def _stack_faces(crops: Sequence[Crop]) -> NDArray[np.float32]:
    """The crops are stacked this late so that queued chunks share those in which they overlap."""
    return np.stack([crop.face for crop in crops])
