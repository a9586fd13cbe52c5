"""FactorizePhys against the authors' outputs and against plain reference implementations."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rppg.model.backbones.factorizephys import Block, FactorizedAttention, FactorizePhys, rank_one_nmf
from rppg.model.config import NetworkConfig
from rppg.model.weights import load_network


@pytest.mark.conformance
@pytest.mark.parametrize("name", ["PURE", "UBFC-rPPG", "SCAMPS", "iBVP"])
@torch.no_grad()
def test_the_released_weights_give_the_authors_outputs(third_party, name):
    golden = np.load(third_party("rppg/models/factorizephys_golden.npz"))
    network = load_network(third_party(f"rppg/models/{name}_FactorizePhys_FSAM_Res.safetensors"))
    frames = torch.from_numpy(golden["frames_rgb_u8"]).float().movedim(-1, 0)[None]
    features = network.features(frames)
    if name == "PURE":
        np.testing.assert_allclose(features[0, :, 0], golden["PURE_extractor_t0"], atol=1e-4)
    for attention, key in (("residual", "fsam"), ("none", "nofsam")):
        network.config = NetworkConfig(attention=attention)
        np.testing.assert_allclose(network.bvp(features)[0], golden[f"{name}_{key}"], atol=1e-4)


def test_the_parameter_count_is_the_papers_and_all_learn():
    network = FactorizePhys()
    network(255 * torch.rand(1, 3, 5, 72, 72)).square().sum().backward()
    assert sum(tensor.numel() for tensor in network.parameters()) == 52_168
    assert all(tensor.grad.abs().max() > 0 for tensor in network.parameters())


@torch.no_grad()
def test_a_clips_signal_does_not_depend_on_its_batch():
    network = FactorizePhys().eval()
    clips = 255 * torch.rand(2, 3, 5, 72, 72)
    assert_close(network(clips)[1:], network(clips[1:]), atol=1e-4, rtol=0)


@torch.no_grad()
def test_inference_in_place_equals_the_plain_forward_pass(random_weights):
    faces = np.random.default_rng(0).uniform(0, 255, (161, 72, 72, 3)).astype(np.float32)
    frames = torch.tensor(faces).movedim(-1, 0)[None].contiguous()
    bvp = load_network(random_weights).predict(faces, np.full(len(faces), np.nan))
    assert_close(torch.from_numpy(bvp).float(), load_network(random_weights)(frames)[0], rtol=0, atol=1e-4)
    assert np.array_equal(faces, frames[0].movedim(0, -1))


def test_activation_checkpointing_changes_no_gradient():
    frames = 255 * torch.rand(1, 3, 9, 72, 72)
    gradients = []
    for recompute in (False, True):
        torch.manual_seed(0)
        network = FactorizePhys()
        network.activation_checkpointing = recompute
        gradients.append(torch.autograd.grad(network(frames).square().sum(), list(network.parameters())))
    assert_close(*gradients)


def test_the_factorisation_finds_the_best_matrix_of_rank_one():
    matrix = torch.rand(2, 5, 7)
    u, s, vh = torch.linalg.svd(matrix)
    assert_close(rank_one_nmf(matrix, 3), s[:, :1, None] * u[:, :, :1] @ vh[:, :1], atol=1e-3, rtol=0)


def standardize(values):
    """Standardise an array of shape (channel, position) as the instance norm does."""
    return (values - values.mean(axis=1, keepdims=True)) / np.sqrt(values.var(axis=1, keepdims=True) + 1e-5)


@torch.no_grad()
def test_the_attention_equals_a_plain_reference():
    fsam = FactorizedAttention(16, 8, NetworkConfig()).double()
    embedding = torch.randn(1, 16, 5, 7, 7, dtype=torch.float64)
    reduce, mix, expand = (layer.weight.flatten(1).numpy() for layer in (fsam.reduce, fsam.mix, fsam.expand))

    positive = (embedding - embedding.min()).numpy().reshape(16, -1)
    matrix = np.maximum(0, reduce @ positive + fsam.reduce.bias.numpy()[:, None]).reshape(5, -1)
    # At rank one, a multiplicative update is the least-squares solution for that factor.
    basis = np.ones(5)
    for _ in range(3):
        coefficients = matrix.T @ basis / (basis @ basis)
        basis = matrix @ coefficients / (coefficients @ coefficients)
    approximation = np.outer(basis, matrix.T @ basis / (basis @ basis)).reshape(8, -1)
    attention = expand @ np.maximum(0, mix @ approximation)
    expected = standardize((positive + 1) * (attention - attention.min() + 1))
    np.testing.assert_allclose(fsam(embedding).reshape(16, -1), expected, atol=1e-4)


@torch.no_grad()
def test_a_block_applies_its_tanh_before_its_norm():
    block = Block(3, 4)
    values = 5 * torch.randn(1, 3, 4, 6, 6)
    convolved = F.conv3d(values, block.weight, padding=(1, 0, 0)).reshape(4, -1).numpy()
    np.testing.assert_allclose(block(values).reshape(4, -1), standardize(np.tanh(convolved)), atol=1e-5)


@pytest.mark.parametrize(("attention", "direct", "attended"), [("residual", 1, 1), ("plain", 0, 1), ("none", 1, 0)])
@torch.no_grad()
def test_the_attention_is_added_substituted_or_skipped(attention, direct, attended):
    network = FactorizePhys(NetworkConfig(attention=attention)).eval()
    features = torch.randn(1, 16, 4, 13, 13)
    embedding = network.embedder(features)
    expected = network.head(direct * embedding + attended * network.fsam(embedding))
    assert_close(network.bvp(features), expected.flatten(1), atol=1e-4, rtol=0)


@torch.no_grad()
def test_by_the_papers_formulas_the_minima_are_those_of_the_whole_batch():
    embeddings = torch.randn(2, 16, 5, 7, 7) - torch.tensor([3, 0]).view(2, 1, 1, 1, 1)
    fsam = FactorizedAttention(16, 8, NetworkConfig(formulas="paper"))
    assert (fsam(embeddings)[1:] - fsam(embeddings[1:])).abs().max() > 0.01
