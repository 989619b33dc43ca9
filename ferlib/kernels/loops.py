"""Compiled loops for one group of a separable dense block, forward and backward.

A block's features are an array (group, image, pixel, channel), with `growth` channels in a
group. One image of one group fits in the processor's cache, so BN, ReLU and both convolutions
are done to it there before the next is fetched. `growth`, here `k`, must be a multiple of 16.
The kernels get it as the length of a tuple, `per_group`: numba compiles for each length, and a
constant `k` makes them a tenth faster.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ferlib.kernels.simd import LANES, add, fma, gate, load, multiply_matrices, store, zero

Array = NDArray[np.float32]
BAND = 48  # pixels per tile, rounded up to whole rows
TAPS, POINTWISE = 2, 11  # row offsets in a group's packed parameters, after BN's scale and shift
inlined = njit(forceinline=True)


def compile_kernel(function: Callable) -> Any:
    """`njit`, with an on-disk cache if numba finds a writable directory for one."""
    try:
        return njit(function, nogil=True, cache=True)
    except RuntimeError:
        return njit(function, nogil=True)


@inlined
def allocate_rows(row_count: int, k: int) -> Array:
    """Zeros (row_count, k), aligned to a 64-byte cache line so that no vector spans two."""
    buffer = np.zeros(row_count * k + 16, np.float32)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // 4 :][: row_count * k].reshape(row_count, k)


@inlined
def clear(x: Array) -> None:
    for index in range(0, x.size, LANES):
        store(x, index, zero())


@inlined
def activate(k: int, x: Array, norm: Array, out: Array) -> None:
    """out = relu(x * scale + shift), where `norm` holds the scales, then the shifts."""
    pixels = len(x)
    for c in range(0, k, LANES):
        scale, shift = load(norm, c), load(norm, k + c)
        for p in range(pixels):
            z = fma(load(x, p * k + c), scale, shift)
            store(out, p * k + c, gate(z, z))


@inlined
def add_activation_gradients(
    k: int, x: Array, norm: Array, grad: Array, grad_x: Array, grad_norm: Array
) -> None:
    """Backpropagate `grad` through `activate`."""
    pixels = len(x)
    for c in range(0, k, LANES):
        scale, shift = load(norm, c), load(norm, k + c)
        grad_scale = grad_shift = zero()
        for p in range(pixels):
            index = p * k + c
            value = load(x, index)
            g = gate(fma(value, scale, shift), load(grad, index))
            grad_scale, grad_shift = fma(g, value, grad_scale), add(g, grad_shift)
            store(grad_x, index, fma(g, scale, load(grad_x, index)))
        store(grad_norm, c, add(load(grad_norm, c), grad_scale))
        store(grad_norm, k + c, add(load(grad_norm, k + c), grad_shift))


@inlined
def convolve_rows(
    k: int, width: int, rows: Array, taps: Array, is_flipped: bool, out: Array
) -> None:
    """A 3x3 depthwise convolution of `rows`, which starts one image row above `out`.

    Each column is loaded once, and contributes to three adjacent outputs.
    """
    line, step = width * k, -k if is_flipped else k
    for c in range(0, k, LANES):
        t = 4 * k + c  # the central tap
        k0, k1, k2 = load(taps, t - 4 * step), load(taps, t - 3 * step), load(taps, t - 2 * step)
        k3, k4, k5 = load(taps, t - step), load(taps, t), load(taps, t + step)
        k6, k7, k8 = load(taps, t + 2 * step), load(taps, t + 3 * step), load(taps, t + 4 * step)
        first = c
        while first < out.size:
            centre = right = zero()
            for p in range(width):
                index = first + p * k
                u, v, w = load(rows, index), load(rows, index + line), load(rows, index + 2 * line)
                if p:
                    store(out, index - k, fma(k2, u, fma(k5, v, fma(k8, w, centre))))
                centre = fma(k1, u, fma(k4, v, fma(k7, w, right)))
                right = fma(k0, u, fma(k3, v, fma(k6, w, zero())))
            first += line
            store(out, first - k, centre)


@inlined
def add_tap_gradients(k: int, width: int, rows: Array, grad: Array, grad_taps: Array) -> None:
    """Backpropagate `grad` to the nine taps of `convolve_rows`."""
    line = width * k
    for c in range(0, k, LANES):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = zero()
        first = c
        while first < grad.size:
            left, centre = zero(), load(grad, first)
            for p in range(width):
                index = first + p * k
                u, v, w = load(rows, index), load(rows, index + line), load(rows, index + 2 * line)
                right = load(grad, index + k) if p + 1 < width else zero()
                s0, s1, s2 = fma(u, right, s0), fma(u, centre, s1), fma(u, left, s2)
                s3, s4, s5 = fma(v, right, s3), fma(v, centre, s4), fma(v, left, s5)
                s6, s7, s8 = fma(w, right, s6), fma(w, centre, s7), fma(w, left, s8)
                left, centre = centre, right
            first += line
        for tap, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
            store(grad_taps, tap * k + c, add(load(grad_taps, tap * k + c), total))


@inlined
def add_power_sums(k: int, x: Array, partial_sums: Array, total: NDArray[np.float64]) -> None:
    """Add each channel's sum and sum of squares to `total` (2, k)."""
    for top in range(0, len(x), BAND):  # short float32 sums keep their precision
        for c in range(0, k, LANES):
            sums = squares = zero()
            for p in range(top, min(top + BAND, len(x))):
                value = load(x, p * k + c)
                sums, squares = add(value, sums), fma(value, value, squares)
            store(partial_sums, c, sums)
            store(partial_sums, k + c, squares)
        for c in range(k):
            total[0, c] += partial_sums[0, c]
            total[1, c] += partial_sums[1, c]


@inlined
def average_pool(k: int, width: int, x: Array, factor: Array, group: int, out: Array) -> None:
    """Pool `x` by 1 or 2 into its `group` of `out` (y, x, channel). `factor` is 1 / pool ** 2."""
    rows, columns, channels = out.shape
    pool = width // columns
    for row in range(rows):
        for column in range(columns):
            for c in range(0, k, LANES):
                corner = (row * width + column) * pool * k + c
                total = load(x, corner)
                if pool == 2:
                    below = corner + width * k
                    total = add(total, load(x, corner + k))
                    total = add(total, add(load(x, below), load(x, below + k)))
                index = (row * columns + column) * channels + group * k + c
                store(out, index, fma(total, load(factor, 0), zero()))


@compile_kernel
def forward_group(
    start: int,
    stop: int,
    width: int,
    per_group: tuple,
    features: Array,
    parameters: Array,
    out: Array,
) -> NDArray[np.float64]:
    """For images `start` to `stop`, compute the last group of `features` and pool it into `out`.

    `parameters` are its layer's, for each earlier group; an input group has none, and is only
    pooled. Returns each channel's sum and sum of squares.
    """
    k, pixels, band = len(per_group), features.shape[2], -(-BAND // width) * width
    active = allocate_rows(width + pixels + width, k)  # a row of zeros above and below
    filtered, total = allocate_rows(band, k), np.zeros((2, k))
    factor = np.full(LANES, (out.shape[2] / width) ** 2, np.float32)
    for image in range(start, stop):
        new = features[-1, image]
        for g in range(len(parameters)):
            x, norm, ready = features[g, image], parameters[g], 0
            taps, weight = norm[TAPS:], norm[POINTWISE:]
            for top in range(0, pixels, band):
                end = min(top + band, pixels)
                next_rows = slice(ready, min(end + width, pixels))  # filters look one row ahead
                ready = next_rows.stop
                activate(k, x[next_rows], norm, active[width:][next_rows])
                convolve_rows(k, width, active[top:], taps, False, filtered[: end - top])
                multiply_matrices(
                    per_group, filtered, (k, 1), weight, new[top:end], g > 0, x[ready:]
                )
        add_power_sums(k, new, filtered, total)
        average_pool(k, width, new, factor, len(features) - 1, out[image])
    return total


@compile_kernel
def backward_group(
    start: int,
    stop: int,
    width: int,
    per_group: tuple,
    maps: Array,
    grad_maps: Array,
    grad_outputs: Array,
    parameters: Array,
) -> Array:
    """For images `start` to `stop`, backpropagate from all layers that read the group `maps`.

    `grad_outputs` and `parameters` have one entry per layer, with the pointwise weight transposed.
    Overwrites `grad_maps`, and returns the gradients of the parameters as `forward_group` takes
    them. Activations are computed again, which is quicker than fetching them from main memory.
    """
    k, pixels, band = len(per_group), maps.shape[1], -(-BAND // width) * width
    grad_parameters = allocate_rows(parameters.size // k, k).reshape(parameters.shape)
    active = allocate_rows(width + pixels + width, k)
    padded_grad, scratch = allocate_rows(len(active), k), allocate_rows(band, k)
    for image in range(start, stop):
        x, grad_x = maps[image], grad_maps[image]
        for layer in range(len(parameters)):
            grad_new, norm, ready = grad_outputs[layer, image], parameters[layer], 0
            taps, weight, grad_norm = norm[TAPS:], norm[POINTWISE:], grad_parameters[layer]
            grad_taps, grad_weight = grad_norm[TAPS:], grad_norm[POINTWISE:]
            for top in range(0, pixels, band):
                end = min(top + band, pixels)
                next_rows = slice(ready, min(end + width, pixels))  # filters look one row ahead
                ready, result = next_rows.stop, scratch[: end - top]
                activate(k, x[next_rows], norm, active[width:][next_rows])
                convolve_rows(k, width, active[top:], taps, False, result)
                source, upcoming = grad_new[top:end], grad_new[ready:]
                multiply_matrices(per_group, result, (1, k), source, grad_weight, True, upcoming)
                source, target = grad_new[next_rows], padded_grad[width:][next_rows]
                multiply_matrices(per_group, source, (k, 1), weight, target, False, x[ready:])
                add_tap_gradients(k, width, active[top:], padded_grad[width:][top:end], grad_taps)
                convolve_rows(k, width, padded_grad[top:], taps, True, result)
                if layer == 0:
                    clear(grad_x[top:end])
                add_activation_gradients(k, x[top:end], norm, result, grad_x[top:end], grad_norm)
    return grad_parameters


@compile_kernel
def finish_gradient(
    start: int,
    stop: int,
    width: int,
    maps: Array,
    terms: Array,
    grad_out: Array,
    group: int,
    grad: Array,
) -> None:
    """Add the gradients through a group's statistics and its pooling, for images `start` to `stop`.

    grad += terms[0] * maps + terms[1] + terms[2] * grad_out, with one term per channel.
    """
    (pixels, k), (columns, channels) = maps.shape[1:], grad_out.shape[2:]
    shift = width // columns // 2
    for row in range(start * pixels // width, stop * pixels // width):
        for column in range(width):
            pooled = ((row >> shift) * columns + (column >> shift)) * channels + group * k
            for c in range(0, k, LANES):
                index = (row * width + column) * k + c
                total = fma(load(maps, index), load(terms, c), load(terms, k + c))
                total = fma(load(grad_out, pooled + c), load(terms, 2 * k + c), total)
                store(grad, index, add(total, load(grad, index)))
