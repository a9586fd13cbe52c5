"""Instance normalisation without affine terms. With so few channels it costs as much as the convolutions."""

import torch

from rppg.model.backbones.base import Features

_EPSILON = 1e-5


def instance_norm(values: Features) -> Features:
    """Standardise each channel of each clip. Inference works in place, which keeps the layout and halves the memory."""
    if not torch.is_inference_mode_enabled() or values.dtype != torch.float32:
        # PyTorch 2.14's own gives wrong gradients for a batch of one whose gradient has its channels last.
        precise = values.to(torch.promote_types(values.dtype, torch.float32))
        centred = precise - _channel_means(precise)
        return (centred * (_channel_means(centred.square()) + _EPSILON).rsqrt()).to(values.dtype)
    values -= values.mean(dim=(2, 3, 4), keepdim=True)
    # Each step is summed first, since one long sum loses digits.
    squares = torch.linalg.vector_norm(values, dim=(3, 4), keepdim=True).square().sum(dim=2, keepdim=True)
    return values.mul_((squares / values[0, 0].numel() + _EPSILON).rsqrt())


def normalized_tanh(values: Features) -> Features:
    """Return instance_norm(tanh(values)), which may overwrite `values`. Training on a CPU takes a compiled path."""
    supported = values.is_cpu and values.dtype in (torch.float32, torch.bfloat16)
    if supported and values.requires_grad and values.is_contiguous(memory_format=torch.channels_last_3d):
        from rppg.model.backbones.normalization_kernel import NormalizedTanh  # Inference is spared Numba's import.

        return torch.movedim(NormalizedTanh.apply(values.movedim(1, -1), _EPSILON), -1, 1)
    return instance_norm(values.tanh_())


def _channel_means(values: Features) -> Features:
    return values.mean(dim=(3, 4), keepdim=True).mean(dim=2, keepdim=True)
