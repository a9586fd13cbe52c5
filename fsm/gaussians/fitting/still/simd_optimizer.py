"""`AutogradOptimizer` as two CPU kernels, which take sixteen Gaussians at a time.

One projects them. The other takes their gradients and steps them in the same pass, so no gradient of a parameter is
ever stored. Neighbouring rows should be neighbours in space, since a block that a view misses is passed over.
"""

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor

from fsm.gaussians.activation_kernels import higher_harmonics
from fsm.gaussians.fitting.still import table as columns
from fsm.gaussians.fitting.still.simd_geometry import find_footprint, footprint_gradient, load_vector
from fsm.gaussians.fitting.still.table import COLOUR, OPACITY_LOGIT, VALUES, Rates, Table
from fsm.gaussians.rasterizer import Pinhole, records, simd
from fsm.gaussians.rasterizer.compositing import composite, composite_gradient
from fsm.gaussians.rasterizer.projection import KernelCamera, kernel_camera
from fsm.gaussians.rasterizer.simd import WIDTH, Lanes, bits_at_least, if_at_least, load, load_column, sqrt, store
from fsm.gaussians.rasterizer.vectors import Vector, combine, cross, dot, scaled
from fsm.gaussians.spherical_harmonics import SH_C0
from vision.core.jit import Float32Array, kernel, kernel_helper, kernel_threads, parallel_kernel

_RUN = 32  # Blocks that a thread takes together. Sums are kept for each run, so none depends on the threads.
_PADDING_LOGIT = -30.0
_MAX_DEVIATIONS = 3.4  # Beyond this, even an opaque Gaussian is fainter than MIN_ALPHA.
_TINY = float(np.finfo(np.float32).tiny)


class SimdOptimizer:
    """An `Optimizer` for the CPU. It keeps the table in blocks of sixteen Gaussians, with the Gaussians last."""

    def __init__(self, table: Table) -> None:
        self._count = len(table)
        padded = torch.nn.functional.pad(table, (0, 0, 0, -len(table) % (WIDTH * _RUN)))
        padded[len(table) :, VALUES + OPACITY_LOGIT] = _PADDING_LOGIT
        self._blocks = padded.unflatten(0, (-1, WIDTH)).mT.contiguous()
        self._projected = np.zeros((len(padded), records.COLUMNS), np.float32)

    def table(self) -> Table:
        return torch.flatten(self._blocks.mT, 0, 1)[: self._count]

    def render(self, camera: Pinhole, terms: int, *, colour_only: bool) -> Float[Tensor, "channel height width"]:
        self._camera = kernel_camera(camera)
        self._terms = min(terms, (self._blocks.shape[1] - VALUES - COLOUR) // 3)
        with kernel_threads():
            _project(self._blocks.numpy(), self._camera, camera.size_hw, self._terms, self._projected)
        self._blending = composite(self._projected, camera.size_hw, colour_only=colour_only)
        return self._blending.channels

    def step(self, grad_channels: Float[Tensor, "channel height width"], rates: Rates) -> Float[Tensor, "3"]:
        grads = composite_gradient(self._blending, grad_channels)
        moments = np.empty((len(self._blocks) // _RUN, 3), np.float32)
        view = self._terms, self._projected, grads
        with kernel_threads():
            _step(self._blocks.numpy(), self._camera, view, Rates._make(map(float, rates)), moments)
        return torch.from_numpy(moments.sum(axis=0))


_View = tuple[int, Float32Array, Float32Array]  # The number of harmonics, the projected Gaussians and their gradients


@kernel_helper
def _basis_along(offset: Vector) -> tuple[Lanes, ...]:
    return higher_harmonics(scaled(1 / sqrt(dot(offset, offset)), offset))


@kernel_helper
def _add_harmonics(colour: Vector, blocks: Float32Array, row: int, basis: tuple[Lanes, ...]) -> Vector:
    for term in range(len(basis)):
        colour = combine(1, colour, basis[term], load_vector(blocks, row + 3 * term))
    return colour


@kernel_helper
def _store_columns(matrix: Float32Array, row: int, start: int, values: tuple[Lanes, ...]) -> None:
    for offset in range(len(values)):
        simd.store_column(matrix, row, start + offset, values[offset])


@kernel_helper
def _load_columns(matrix: Float32Array, row: int, start: int) -> Vector:
    return load_column(matrix, row, start), load_column(matrix, row, start + 1), load_column(matrix, row, start + 2)


@kernel_helper
def _on_image(position: Lanes, extents: Vector, side: int, opacity: Lanes) -> Lanes:
    """Return `opacity`, or 0 for Gaussians that are too far off the image along one of its axes."""
    radius = _MAX_DEVIATIONS * sqrt(dot(extents, extents) + records.BLUR_PX2)
    return if_at_least(position + radius, 0, if_at_least(side, position - radius, opacity, 0), 0)


@kernel
def _project_run(
    blocks: Float32Array, run: int, camera: KernelCamera, size_hw: tuple[int, int], terms: int, out: Float32Array
) -> None:
    for block in range(run * _RUN, (run + 1) * _RUN):
        values = block * blocks.shape[1] + VALUES
        footprint = find_footprint(blocks, values, camera)
        x = footprint.x.slope * camera.focal_px[0] + camera.principal_px[0]
        y = footprint.y.slope * camera.focal_px[1] + camera.principal_px[1]
        opacity = if_at_least(
            camera.near, footprint.depth, 0, 1 / (1 + simd.exp(-1 * load(blocks, values + OPACITY_LOGIT)))
        )
        opacity = _on_image(x, footprint.x.extents, size_hw[1], _on_image(y, footprint.y.extents, size_hw[0], opacity))
        simd.store_column(out, block * WIDTH, records.OPACITY, opacity)
        if not bits_at_least(opacity, records.MIN_ALPHA):
            continue
        colour = scaled(SH_C0, load_vector(blocks, values + COLOUR))
        basis = _basis_along(footprint.offset)
        if terms > 1:
            colour = _add_harmonics(colour, blocks, values + COLOUR + 3 * 1, basis[:3])
        if terms > 4:
            colour = _add_harmonics(colour, blocks, values + COLOUR + 3 * 4, basis[3:8])
        if terms > 9:
            colour = _add_harmonics(colour, blocks, values + COLOUR + 3 * 9, basis[8:])
        colour = simd.maximum(colour[0] + 0.5, 0), simd.maximum(colour[1] + 0.5, 0), simd.maximum(colour[2] + 0.5, 0)
        _store_columns(out, block * WIDTH, records.MEAN, (x, y, *footprint.conic))
        _store_columns(out, block * WIDTH, records.COLOUR, (*colour, footprint.depth))


@kernel_helper
def _add(blocks: Float32Array, row: int, change: Lanes, seen: Lanes) -> None:
    """Change a row in the lanes where `seen` is 1. In the others, `change` may not even be finite."""
    store(blocks, row, load(blocks, row) + if_at_least(seen, 1, change, 0))


@kernel_helper
def _adam_scale(blocks: Float32Array, row: int) -> Lanes:
    return 1 / sqrt(load(blocks, row + columns.SECOND_MOMENTS) + columns.EPSILON)


@kernel_helper
def _adam(blocks: Float32Array, start: int, grads: tuple[Lanes, ...], rate: Lanes, seen: Lanes) -> None:
    """Step consecutive parameters. `start` is the block's first row plus the first one's place among them."""
    for offset in range(len(grads)):
        grad = grads[offset]
        first, second = start + offset + columns.FIRST_MOMENTS, start + offset + columns.SECOND_MOMENTS
        _add(blocks, first, (1 - columns.FIRST_DECAY) * (grad - load(blocks, first)), seen)
        _add(blocks, second, (1 - columns.SECOND_DECAY) * (grad * grad - load(blocks, second)), seen)
        _add(
            blocks, start + offset + VALUES, -1 * rate * load(blocks, first) * _adam_scale(blocks, start + offset), seen
        )


@kernel_helper
def _step_harmonics(blocks: Float32Array, row: int, basis: tuple[Lanes, ...], change: Vector, seen: Lanes) -> None:
    for term in range(len(basis)):
        for channel in range(3):
            _add(blocks, row + 3 * term + channel, basis[term] * change[channel], seen)


@kernel_helper
def _step_colour(blocks: Float32Array, block: int, view: _View, offset: Vector, rates: Rates, seen: Lanes) -> None:
    terms, projected, grads = view
    start = block * blocks.shape[1] + COLOUR
    red, green, blue = _load_columns(projected, block * WIDTH, records.COLOUR)
    grad_red, grad_green, grad_blue = _load_columns(grads, block * WIDTH, records.COLOUR)
    grad = if_at_least(0, red, 0, grad_red), if_at_least(0, green, 0, grad_green), if_at_least(0, blue, 0, grad_blue)
    _adam(blocks, start, scaled(SH_C0, grad), rates.colour, seen)
    scales = _adam_scale(blocks, start), _adam_scale(blocks, start + 1), _adam_scale(blocks, start + 2)
    change = scaled(-rates.higher_harmonics, (grad[0] * scales[0], grad[1] * scales[1], grad[2] * scales[2]))
    basis = _basis_along(offset)
    if terms > 1:
        _step_harmonics(blocks, start + VALUES + 3 * 1, basis[:3], change, seen)
    if terms > 4:
        _step_harmonics(blocks, start + VALUES + 3 * 4, basis[3:8], change, seen)
    if terms > 9:
        _step_harmonics(blocks, start + VALUES + 3 * 9, basis[8:], change, seen)


@kernel_helper
def _where_seen(vector: Vector, seen: Lanes) -> Vector:
    return if_at_least(seen, 1, vector[0], 0), if_at_least(seen, 1, vector[1], 0), if_at_least(seen, 1, vector[2], 0)


@kernel
def _step_run(
    blocks: Float32Array, run: int, camera: KernelCamera, view: _View, rates: Rates, moments: Float32Array
) -> None:
    _, projected, grads = view
    moment = simd.broadcast(0), simd.broadcast(0), simd.broadcast(0)
    for block in range(run * _RUN, (run + 1) * _RUN):
        start = block * blocks.shape[1]
        index = block * WIDTH
        grad_opacity = load_column(grads, index, records.OPACITY)
        seen = if_at_least(simd.maximum(grad_opacity, -1 * grad_opacity), _TINY, 1, 0)
        if not bits_at_least(seen, 1):
            continue
        footprint = find_footprint(blocks, start + VALUES, camera)
        grad_mean_px = load_column(grads, index, records.MEAN), load_column(grads, index, records.MEAN + 1)
        grad_conic = _load_columns(grads, index, records.CONIC)
        grad_mean, grad_log_scales, grad_quaternion = footprint_gradient(
            footprint, camera, grad_mean_px, grad_conic, load_column(grads, index, records.DEPTH)
        )
        opacity = load_column(projected, index, records.OPACITY)
        distance = sqrt(dot(footprint.offset, footprint.offset))
        _adam(blocks, start + columns.MEAN, grad_mean, rates.mean * distance, seen)
        _adam(blocks, start + columns.LOG_SCALE, grad_log_scales, rates.log_scale, seen)
        _adam(blocks, start + columns.QUATERNION, grad_quaternion, rates.quaternion, seen)
        _adam(blocks, start + OPACITY_LOGIT, (grad_opacity * opacity * (1 - opacity),), rates.opacity_logit, seen)
        _step_colour(blocks, block, view, footprint.offset, rates, seen)
        _add(blocks, start + columns.GRADIENT_SUM, sqrt(dot(grad_mean, grad_mean)) * distance, seen)
        _add(blocks, start + columns.VIEW_COUNT, seen, seen)
        moment = combine(1, moment, 1, _where_seen(cross(footprint.offset, grad_mean), seen))
    simd.store_sums(moments, run, 0, moment)


@parallel_kernel
def _project(
    blocks: Float32Array, camera: KernelCamera, size_hw: tuple[int, int], terms: int, out: Float32Array
) -> None:
    for run in prange(len(blocks) // _RUN):
        _project_run(blocks, run, camera, size_hw, terms, out)


@parallel_kernel
def _step(blocks: Float32Array, camera: KernelCamera, view: _View, rates: Rates, moments: Float32Array) -> None:
    for run in prange(len(moments)):
        _step_run(blocks, run, camera, view, rates, moments)
