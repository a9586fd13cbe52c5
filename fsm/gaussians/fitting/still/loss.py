"""The photometric loss of 3DGS (Eq. 7), with a smooth L1 term and a smaller SSIM window, and its gradient."""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from numba import prange
from torch import Tensor

from vision.core.jit import Float32Array, as_float32_array, fast_math_kernel, kernel_threads, parallel_kernel

Image = Float[Tensor, "3 height width"]
_HUBER_BETA = np.float32(0.02)  # The loss is linear for larger errors, such as those of things that only one view saw.
_RADIUS = 3
_TAPS = 2 * _RADIUS + 1
_BELL = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / 1.5) ** 2)
_WINDOW = (_BELL / _BELL.sum()).astype(np.float32)
_C1 = np.float32(0.01**2)
_C2 = np.float32(0.03**2)
_BAND = 48  # Rows that a thread takes together


def photometric_loss(image: Image, target: Image, ssim_weight: float) -> Float[Tensor, ""]:
    """Return the loss, summed over pixels and channels. Beyond the edges, both images are black."""
    window = torch.from_numpy(np.outer(_WINDOW, _WINDOW)).to(image)[None, None]
    maps = image, target, image.square() + target.square(), image * target
    mean_x, mean_y, squares, product = (F.conv2d(values[:, None], window, padding=_RADIUS) for values in maps)
    squared_means = mean_x.square() + mean_y.square()
    luminance = (2 * mean_x * mean_y + float(_C1)) / (squared_means + float(_C1))
    structure = (2 * (product - mean_x * mean_y) + float(_C2)) / (squares - squared_means + float(_C2))
    difference = F.smooth_l1_loss(image, target, reduction="sum", beta=float(_HUBER_BETA))
    return torch.lerp(difference, (1 - luminance * structure).sum(), ssim_weight)


def photometric_gradient(image: Image, target: Image, ssim_weight: float, out: Image) -> None:
    """Write the gradient of `photometric_loss` for `image` into `out`, which is contiguous."""
    if image.is_cpu:
        with kernel_threads():
            _gradient(as_float32_array(image), as_float32_array(target), float(ssim_weight), out.numpy())
        return
    with torch.enable_grad():
        image = image.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(photometric_loss(image, target, ssim_weight), image)
    out.copy_(gradient)


@fast_math_kernel
def _blur_down(rows: Float32Array, first: int, out: Float32Array) -> None:
    """Sum the window's rows from `first` on into a row that has a margin of zeros on both sides."""
    inner = out[_RADIUS:-_RADIUS]
    for column in range(len(inner)):
        total = np.float32(0)
        for tap in range(_TAPS):
            total += _WINDOW[tap] * rows[first + tap, column]
        inner[column] = total


@fast_math_kernel
def _blur_along(row: Float32Array, out: Float32Array) -> None:
    for column in range(len(out)):
        total = np.float32(0)
        for tap in range(_TAPS):
            total += _WINDOW[tap] * row[column + tap]
        out[column] = total


@fast_math_kernel
def _blur_row(maps: Float32Array, first: int, scratch: Float32Array, out: Float32Array) -> None:
    for index in range(len(maps)):
        _blur_down(maps[index], first, scratch)
        _blur_along(scratch, out[index])


@fast_math_kernel
def _ssim_partials(
    means: Float32Array, by_mean: Float32Array, by_squares: Float32Array, by_product: Float32Array
) -> None:
    """Write the derivatives of a row's SSIM by the local means of x, of x² + y² and of xy."""
    two = np.float32(2)
    for column in range(len(by_mean)):
        x, y, squares, product = means[0, column], means[1, column], means[2, column], means[3, column]
        luminance_scale = np.float32(1) / (x * x + y * y + _C1)
        structure_scale = np.float32(1) / (squares - x * x - y * y + _C2)
        luminance = (two * x * y + _C1) * luminance_scale
        structure = (two * (product - x * y) + _C2) * structure_scale
        through_luminance = structure * (y - x * luminance) * luminance_scale
        through_structure = luminance * (x * structure - y) * structure_scale
        by_mean[column] = two * (through_luminance + through_structure)
        by_squares[column] = -luminance * structure * structure_scale
        by_product[column] = two * luminance * structure_scale


@fast_math_kernel
def _band_gradient(image: Float32Array, target: Float32Array, top: int, ssim_weight: float, out: Float32Array) -> None:
    """Write the gradient of one channel's rows from `top` on. It depends on two windows' radii of rows around them."""
    height, width = image.shape
    bottom = min(top + _BAND, height)
    maps = np.zeros((4, _BAND + 4 * _RADIUS, width), np.float32)
    for row in range(max(top - 2 * _RADIUS, 0), min(bottom + 2 * _RADIUS, height)):
        place = row - top + 2 * _RADIUS
        xs, ys, squares, products = maps[0, place], maps[1, place], maps[2, place], maps[3, place]
        image_row, target_row = image[row], target[row]
        for column in range(width):
            x, y = image_row[column], target_row[column]
            xs[column], ys[column], squares[column], products[column] = x, y, x * x + y * y, x * y
    scratch = np.zeros(width + 2 * _RADIUS, np.float32)
    blurred = np.empty((4, width), np.float32)
    partials = np.zeros((3, _BAND + 2 * _RADIUS, width), np.float32)
    for row in range(max(top - _RADIUS, 0), min(bottom + _RADIUS, height)):
        place = row - top + _RADIUS
        _blur_row(maps, place, scratch, blurred)
        _ssim_partials(blurred, partials[0, place], partials[1, place], partials[2, place])
    one = np.float32(1)
    weight = np.float32(ssim_weight)
    for row in range(top, bottom):
        _blur_row(partials, row - top, scratch, blurred)
        image_row, target_row, out_row = image[row], target[row], out[row]
        for column in range(width):
            x, y = image_row[column], target_row[column]
            of_ssim = blurred[0, column] + (x + x) * blurred[1, column] + y * blurred[2, column]
            of_difference = min(max((x - y) / _HUBER_BETA, -one), one)
            out_row[column] = (one - weight) * of_difference - weight * of_ssim


@parallel_kernel
def _gradient(image: Float32Array, target: Float32Array, ssim_weight: float, out: Float32Array) -> None:
    bands = -(-image.shape[1] // _BAND)
    for job in prange(3 * bands):
        band, channel = divmod(int(np.int64(job)), 3)  # The loop's index is unsigned.
        _band_gradient(image[channel], target[channel], band * _BAND, ssim_weight, out[channel])
