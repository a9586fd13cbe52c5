"""The compiled tanh and instance norm."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rppg.model.backbones.normalization import instance_norm, normalized_tanh


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 5e-2)])
def test_the_compiled_norm_equals_the_reference(dtype, tolerance):
    values = (2 * torch.randn(2, 12, 5, 7, 4) + 0.3).to(dtype, memory_format=torch.channels_last_3d).requires_grad_()
    fast = normalized_tanh(values.clone())
    plain = F.instance_norm(values.float().tanh())
    assert "NormalizedTanh" in fast.grad_fn.next_functions[0][0].name()
    assert_close(fast.float(), plain, rtol=0, atol=tolerance)
    upstream = torch.randn_like(values)
    gradients = (torch.autograd.grad(result, values, upstream.to(result.dtype))[0] for result in (fast, plain))
    assert_close(*gradients, rtol=0, atol=tolerance)


def test_a_batch_of_one_gets_the_right_gradient_whatever_its_layout():
    values = torch.randn(1, 8, 5, 7, 4, requires_grad=True)
    upstream = torch.randn_like(values)
    (expected,) = torch.autograd.grad(F.instance_norm(values), values, upstream)
    channels_last = upstream.contiguous(memory_format=torch.channels_last_3d)
    assert_close(torch.autograd.grad(instance_norm(values), values, channels_last)[0], expected)
