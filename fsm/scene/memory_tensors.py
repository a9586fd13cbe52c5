"""The memory as named tensors, as a scene's file holds it."""

import math
from collections.abc import Mapping

from torch import Tensor

from fsm.model.lacet.backbone import Memory
from fsm.model.lacet.elastic import ElasticState
from fsm.model.lacet.fast_weights import FastWeights, LayerState
from fsm.model.ray_table.linear_weights import LinearWeights
from fsm.model.ray_table.table import COLOUR_LEVELS, DEPTH_LEVELS, RayTable, Scales


def flatten_memory(memory: Memory) -> dict[str, Tensor]:
    """Name the fast weights of each block, and any elastic state."""
    tensors: dict[str, Tensor] = {}
    for block, layer in enumerate(memory):
        tensors |= add_prefix(str(block), layer.weights._asdict())
        for matrix, elastic in zip(FastWeights._fields, layer.elastic, strict=False):
            tensors |= add_prefix(f"{block}.{matrix}", elastic._asdict())
    return tensors


def unflatten_memory(tensors: Mapping[str, Tensor], blocks: int) -> Memory:
    """Invert `flatten_memory`."""
    memory = []
    for block in range(blocks):
        names = [f"{block}.{matrix}" for matrix in FastWeights._fields]
        weights = FastWeights(*(tensors[name] for name in names))
        elastic_fields = [under_prefix(name, tensors) for name in names]
        memory.append(LayerState(weights, tuple(ElasticState(**fields) for fields in elastic_fields if fields)))
    return tuple(memory)


def flatten_table(table: RayTable) -> dict[str, Tensor]:
    """Name the weights and importances of each level of a ray table."""
    tensors: dict[str, Tensor] = {}
    for part, levels in (("depth", table.depth), ("colour", table.colour)):
        for index, level in enumerate(levels):
            tensors |= add_prefix(f"{part}.{index}", level._asdict())
    return tensors


def unflatten_table(tensors: Mapping[str, Tensor], stored_scales: Mapping[str, float]) -> RayTable:
    """Invert `flatten_table`, given the table's scales by name."""

    def levels(part: str, count: int) -> tuple[LinearWeights, ...]:
        return tuple(LinearWeights(**under_prefix(f"{part}.{index}", tensors)) for index in range(count))

    scales = Scales(*(float(stored_scales[name]) for name in Scales._fields))
    if not (all(map(math.isfinite, scales)) and min(scales.distance, scales.cell_rad) > 0):
        raise ValueError("the scale of its ray table")
    return RayTable(scales, levels("depth", len(DEPTH_LEVELS)), levels("colour", len(COLOUR_LEVELS)))


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Put `prefix` and a dot before every name."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors that `add_prefix` named, under their own names."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
