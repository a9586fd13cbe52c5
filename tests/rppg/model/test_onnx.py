"""The ONNX files against PyTorch."""

import numpy as np
import onnxruntime
import pytest

from rppg.__main__ import main
from rppg.faces.canonical.mesh import MeshWarper
from rppg.generated.subjects import sample_clip
from rppg.model.method_choice import SHIPPED_WEIGHTS
from rppg.model.predictors import SHIPPED_ONNX
from rppg.model.weights import load_network
from rppg.training import NetworkConfig, RppgModule


@pytest.fixture(scope="module")
def faces():
    clip = sample_clip(72, 30, 0, 170, 112).tracked()
    return np.stack(list(map(MeshWarper(), clip.frames, clip.landmarks)))


def assert_agree(graph, weights, faces):
    session = onnxruntime.InferenceSession(graph)
    inputs = {"frames": faces, "yaws_deg": np.linspace(-30, 30, len(faces), dtype=np.float32)}
    (bvp,) = session.run(None, {given.name: inputs[given.name] for given in session.get_inputs()})
    expected = load_network(weights).predict(*inputs.values())
    np.testing.assert_allclose(bvp, expected, atol=5e-3 * expected.std())


@pytest.mark.parametrize("count", [145, 161, 170])
def test_the_shipped_graph_agrees_with_the_shipped_weights(faces, count):
    assert_agree(SHIPPED_ONNX, SHIPPED_WEIGHTS, faces[:count])


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["beamformer", "factorizephys", "physnet"])
def test_an_export_agrees_at_another_length(run, faces, tmp_path, backbone):
    RppgModule(NetworkConfig(backbone=backbone)).export(tmp_path / "a.safetensors")
    command = "export", "--weights", tmp_path / "a.safetensors", "--out", tmp_path / "a.onnx"
    assert run(main, *command).status == 0
    assert_agree(tmp_path / "a.onnx", tmp_path / "a.safetensors", faces[:40])
    assert "--overwrite" in run(main, *command).err
