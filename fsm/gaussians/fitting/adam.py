"""Adam for a set of Gaussians that changes as it is fitted."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim.adam import adam

from fsm.gaussians.parameters import GaussianParameters

_LEARNING_RATES = {
    "means": 1e-3,
    "log_scales": 1.5e-2,
    "quaternions": 5e-3,
    "opacity_logits": 5e-2,
    "harmonics": 1e-2,
}
_HARMONICS_DECAY = 3e-3  # Weight decay on the view-dependent part of the colour.
_adam = partial(adam, fused=True, amsgrad=False, beta1=0.9, beta2=0.99, weight_decay=0, eps=1e-12, maximize=False)


class GaussianAdam:
    """Adam whose moments follow the Gaussians as they are split and pruned."""

    def __init__(self, gaussians: GaussianParameters) -> None:
        self._moments = {name: tensor.new_zeros(2, *tensor.shape) for name, tensor in gaussians.tensors.items()}
        self._steps = {name: gaussians.means.new_zeros(()) for name in self._moments}
        self.replace_gaussians(gaussians, torch.arange(len(gaussians)))

    def replace_gaussians(self, gaussians: GaussianParameters, old_indices: Tensor) -> None:
        self.gaussians = gaussians.map(lambda tensor: tensor.clone().requires_grad_())
        self._moments = {name: moments[:, old_indices].contiguous() for name, moments in self._moments.items()}

    @torch.no_grad()
    def step(self, lr_factor: float, **factors: float) -> None:
        """Take a step and clear the gradients. `factors` scale the learning rates of single tensors, by name."""
        for name, tensor in self.gaussians.tensors.items():
            assert tensor.grad is not None
            first, second = self._moments[name]
            lr = _LEARNING_RATES[name] * lr_factor * factors.get(name, 1)
            _adam([tensor], [tensor.grad], [first], [second], [], [self._steps[name]], lr=lr)
            tensor.grad = None
        self.gaussians.harmonics[:, 1:] *= 1 - _HARMONICS_DECAY * lr_factor


class GroupedAdam:
    """Adam for groups of tensors that keep their shapes. Unlike PyTorch's, it is plain data, as a checkpoint needs."""

    def __init__(self, *groups: Sequence[Tensor]) -> None:
        self._groups = [list(group) for group in groups]
        self._firsts = [list(map(torch.zeros_like, group)) for group in groups]
        self._seconds = [list(map(torch.zeros_like, group)) for group in groups]
        self._steps = [[tensor.new_zeros(()) for tensor in group] for group in groups]

    @torch.no_grad()
    def step(self, *rates: float) -> None:
        """Take a step with one learning rate for each group, and clear the gradients."""
        groups = zip(self._groups, self._firsts, self._seconds, self._steps, rates, strict=True)
        for tensors, firsts, seconds, steps, rate in groups:
            grads = [tensor.grad for tensor in tensors if tensor.grad is not None]
            assert len(grads) == len(tensors)
            _adam(tensors, grads, firsts, seconds, [], steps, lr=rate)
            for tensor in tensors:
                tensor.grad = None
