"""A whole dense block as one autograd step, on top of the numba kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ferlib.kernels import loops
from ferlib.kernels.loops import POINTWISE, TAPS, Array

_POOL = ThreadPoolExecutor()


def run_in_parallel(kernel: Callable, image_count: int, *args: Any) -> Any:
    """Divide the batch among as many threads as torch uses, and sum their results, if any."""
    threads = min(torch.get_num_threads(), image_count)
    first, *rest = pairwise(image_count * i // threads for i in range(threads + 1))
    jobs = [_POOL.submit(kernel, *span, *args) for span in rest]
    results = [kernel(*first, *args), *(job.result() for job in jobs)]
    return sum(result for result in results if result is not None)


def pack_parameters(
    norm: nn.BatchNorm2d, mean: Array, var: Array, depthwise: Tensor, pointwise: Tensor, out: Array
) -> None:
    """Write a layer's parameters to `out` (group, row, k): scale, shift, taps, pointwise weight."""
    groups, k = mean.shape
    out[:, 0] = norm.weight.detach().numpy().reshape(groups, k) / np.sqrt(var + norm.eps)
    out[:, 1] = norm.bias.detach().numpy().reshape(groups, k) - mean * out[:, 0]
    out[:, TAPS:POINTWISE] = depthwise.detach().numpy().reshape(groups, k, 9).mT
    out[:, POINTWISE:] = pointwise.detach().numpy().reshape(k, groups, k).transpose(1, 2, 0)


class FusedBlock(torch.autograd.Function):
    """Takes (N, H, W, C). Returns the block's output, averaged over `pool` x `pool` pixels, and in
    training the mean and variance of each of its channels before that pooling.

    `weights` are each layer's BN weight and bias, depthwise and pointwise weights, in that order.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, norms: list[nn.BatchNorm2d], pool: int, *weights: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        (n, height, width, channels), k = x.shape, len(weights[3])
        input_group_count, training = channels // k, norms[0].training
        maps = x.new_empty(input_group_count + len(norms), n, height, width, k)
        maps[:input_group_count] = x.unflatten(3, (input_group_count, k)).movedim(3, 0)
        features = maps.flatten(2, 3).numpy()
        mean, var = np.zeros((2, len(features), k), np.float32)
        packed = x.new_zeros(len(norms), len(features), POINTWISE + k, k).numpy()
        out = x.new_empty(n, height // pool, width // pool, len(features) * k)
        for g in range(len(features)):
            index, parameters = g - input_group_count, packed[0, :0]
            if index >= 0:
                norm, parameters = norms[index], packed[index, :g]
                running_statistics: Any = (norm.running_mean, norm.running_var)
                layer_mean, layer_var = (
                    (mean[:g], var[:g])
                    if training
                    else (s.view(g, k).numpy() for s in running_statistics)
                )
                depthwise, pointwise = weights[4 * index + 2 : 4 * index + 4]
                pack_parameters(norm, layer_mean, layer_var, depthwise, pointwise, parameters)
            arguments = (width, (0,) * k, features[: g + 1], parameters, out.numpy())
            sums = run_in_parallel(loops.forward_group, n, *arguments)
            first, second = sums / (n * height * width)
            mean[g], var[g] = first, np.maximum(second - first**2, 0)
        ctx.saved = (mean, var, packed, np.array([[norm.eps] for norm in norms], np.float32), pool)
        ctx.save_for_backward(maps)
        return out, torch.tensor(mean).flatten(), torch.tensor(var).flatten()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_out: Tensor, mean_gradient: Tensor, var_gradient: Tensor) -> tuple:
        (maps,), (mean, var, packed, epsilons, pool) = ctx.saved_tensors, ctx.saved
        groups, n, height, width, k = maps.shape
        input_group_count, count = groups - len(packed), n * height * width
        grad_maps, grad_pooled = torch.empty_like(maps), grad_out.contiguous().numpy()
        features, grad = maps.flatten(2, 3).numpy(), grad_maps.flatten(2, 3).numpy()
        grad[-1] = 0  # no layer reads the last group
        grad_packed = np.empty_like(packed)
        transposed = maps.new_empty(groups, len(packed), POINTWISE + k, k).numpy()
        transposed[:, :, :POINTWISE] = packed.swapaxes(0, 1)[:, :, :POINTWISE]
        transposed[:, :, POINTWISE:] = packed.swapaxes(0, 1)[:, :, POINTWISE:].mT
        for g in reversed(range(groups)):
            first = max(g + 1 - input_group_count, 0)  # the first layer that reads this group
            grad_mean, grad_var = (by.numpy()[g * k :][:k] for by in (mean_gradient, var_gradient))
            if first < len(packed):
                grad_outputs = grad[input_group_count + first :]
                arrays = features[g], grad[g], grad_outputs, transposed[g, first:]
                result = run_in_parallel(loops.backward_group, n, width, (0,) * k, *arrays)
                scale, variance = packed[first:, g, 0], var[g] + epsilons[first:]
                grad_scale = result[:, 0] - mean[g] * result[:, 1]
                grad_mean = grad_mean - (scale * result[:, 1]).sum(0)
                grad_var = grad_var - (scale * grad_scale / (2 * variance)).sum(0)
                result[:, 0] = grad_scale / np.sqrt(variance)
                grad_packed[first:, g] = result
            slope, factor = 2 * grad_var / count, np.full_like(grad_var, pool**-2)
            terms = np.array([slope, grad_mean / count - slope * mean[g], factor])
            run_in_parallel(
                loops.finish_gradient, n, width, features[g], terms, grad_pooled, g, grad[g]
            )
        grads: list[Array] = []
        for g, layer in enumerate(grad_packed, input_group_count):
            grads += [
                layer[:g, 0].flatten(),
                layer[:g, 1].flatten(),
                layer[:g, TAPS:POINTWISE].mT.reshape(g * k, 1, 3, 3),
                layer[:g, POINTWISE:].transpose(2, 0, 1).reshape(k, g * k, 1, 1),
            ]
        grad_x = grad_maps[:input_group_count].movedim(0, 3).flatten(3)
        return grad_x, None, None, *map(torch.from_numpy, grads)
