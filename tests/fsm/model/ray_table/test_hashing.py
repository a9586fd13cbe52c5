import pytest
import torch

from fsm.model.ray_table.hashing import reference_sparse_code, sparse_code


def dense(addresses, slots=100_000):
    code = sparse_code(addresses, slots)
    return torch.zeros(len(addresses), slots).scatter_add_(1, code.slots, code.coefficients)


@pytest.mark.parametrize("axes", [6, 7])
def test_the_kernel_equals_the_reference(axes):
    addresses = 50 * torch.randn(2000, axes, generator=torch.Generator().manual_seed(0))
    addresses[:500] = (2 * addresses[:500]).round() / 2  # Equal offsets, and addresses on the lattice
    fast = sparse_code(addresses, 12_345)
    reference = reference_sparse_code(addresses, 12_345)
    assert torch.equal(fast.slots, reference.slots)
    torch.testing.assert_close(fast.coefficients, reference.coefficients)


def test_the_coefficients_are_barycentric():
    code = sparse_code(torch.tensor([[3.25, -0.25]]), 1000)  # The offsets in the cell are 0.25 and 0.75.
    assert code.coefficients.abs().tolist() == [[0.25, 0.5, 0.25]]
    corners = sparse_code(torch.tensor([[3.0, -1], [3, 0], [4, 0]]), 1000)
    assert code.slots[0].tolist() == corners.slots[:, 0].tolist()


def test_the_code_is_continuous_across_cells_and_distant_addresses_share_nothing():
    address = torch.tensor([0.3, 1.6, -2.2, 5.0, 0.6, 0.9])
    before, after, distant = dense(address + torch.tensor([-1e-4, 1e-4, 2])[:, None] * torch.eye(6)[3])
    assert (before - after).abs().max() < 1e-3
    assert before @ distant == 0


def test_neighbouring_corners_spread_evenly_over_slots_and_signs():
    code = sparse_code(torch.cartesian_prod(*[torch.arange(6.0)] * 6), 100)
    counts = code.slots[:, 0].bincount(minlength=100)
    assert len(counts) == 100
    assert (counts / counts.float().mean() - 1).abs().max() < 0.2
    assert code.coefficients[:, 0].mean().abs() < 0.02


def test_addresses_that_are_not_finite_stay_within_the_table():
    slots = sparse_code(torch.tensor([[torch.nan, torch.inf, -torch.inf, 1e30, 0, 0]]), 10).slots
    assert ((slots >= 0) & (slots < 10)).all()
