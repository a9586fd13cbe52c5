"""A simulated accelerator. It computes on the CPU, and like CUDA refuses to mix with CPU tensors or with NumPy.

It shows that tensors are put in the right place, and nothing about CUDA's kernels, memory or precision.
"""

from functools import partial

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils import _pytree, backend_registration

NAME = "elsewhere"
_MAY_MIX = ("copy_", "_copy_from", "_to_copy", "_has_compatible_shallow_copy_type")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
_ENTRANCES = ("empty.memory_format", "empty_strided", "_copy_from", "eye", "eye.m", "linspace", "triu_indices")
_ENTRANCES += ("arange", "arange.start", "arange.start_step")
"""The operations that can make a first tensor there."""
_libraries = []


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{NAME}:0", **layout)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _on_cpu(operation, *args, **(kwargs or {}))

    def tolist(self):
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = Remote(self.held.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy


def _on_cpu(operation, *args, **kwargs):
    name = operation.overloadpacket.__name__
    if name == "_copy_from":
        return _on_cpu(torch.ops.aten.copy_.default, args[1], args[0])
    given = [each for each in _pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    checked = [args[0], *args[2:3]] if name in _INDEXING else given  # Indices may stay on the CPU.
    if name not in _MAY_MIX and any(not isinstance(each, Remote) and each.ndim for each in checked):
        raise RuntimeError(f"{operation} mixes devices")
    leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    args, kwargs = _pytree.tree_map_only(Remote, lambda each: each.held, (args, kwargs))
    result = operation(*args, **kwargs)
    originals = {id(getattr(each, "held", each)): each for each in given}
    if leaves:
        return result
    return _pytree.tree_map_only(
        torch.Tensor, lambda each: originals[id(each)] if id(each) in originals else Remote(each), result
    )


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, *_):
        pass


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def get_parallel_devices(devices):
        return [torch.device(NAME, 0)]


def install():
    """For good, so only in a process of its own."""
    from pytorch_lightning.strategies import SingleDeviceStrategy
    from pytorch_lightning.trainer.connectors.accelerator_connector import _AcceleratorConnector

    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    for name in _ENTRANCES:
        packet, _, overload = name.partition(".")
        operation = getattr(getattr(torch.ops.aten, packet), overload or "default")
        library.impl(name, partial(_on_cpu, operation), "PrivateUse1")
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    AcceleratorRegistry.register(NAME, _Accelerator)
    _AcceleratorConnector._choose_strategy = lambda _: SingleDeviceStrategy(torch.device(NAME, 0))
