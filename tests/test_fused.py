"""The fused route must give what the plain modules give."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from ferlib import kernels
from ferlib.models import DenseNet


def randomize_batch_norm(model):
    """A new BN layer has weight 1 and bias 0, which would hide mistakes."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight)
            nn.init.normal_(layer.bias, std=0.5)
            nn.init.normal_(layer.running_mean, std=0.2)
            nn.init.uniform_(layer.running_var, 0.5, 2)
    return model


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    growth=st.sampled_from([16, 32]),
    depths=st.lists(st.integers(1, 2), min_size=1, max_size=3),
    images=st.integers(2, 5),
    height=st.integers(1, 6),
    width=st.integers(1, 14),
    threads=st.integers(1, 3),
)
@example(growth=32, depths=[3, 6, 12, 8], images=2, height=3, width=5, threads=1)
def test_outputs_gradients_and_statistics_match(growth, depths, images, height, width, threads):
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    fused = randomize_batch_norm(DenseNet(growth, depths=depths))
    plain = copy.deepcopy(fused).double()
    step = 2 ** (len(depths) - 1)
    x = torch.rand(images, 1, (height + 1) * step, width * step)
    output_gradient = torch.randn(images, 7)
    assert kernels.can_fuse(fused, x)

    actual, expected = kernels.forward(fused, x), plain(x.double())
    (actual * output_gradient).sum().backward()
    (expected * output_gradient).sum().backward()
    torch.testing.assert_close(actual, expected.float(), atol=1e-4, rtol=1e-4)
    for (name, ours), theirs in zip(fused.named_parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 5e-3 * theirs.grad.norm() + 1e-4, name
    torch.testing.assert_close(
        fused.state_dict(), plain.state_dict(), check_dtype=False, atol=1e-4, rtol=1e-4
    )
    with torch.no_grad():
        actual, expected = kernels.forward(fused.eval(), x), plain.eval()(x.double())
    torch.testing.assert_close(actual, expected.float(), atol=1e-4, rtol=1e-4)


def test_the_kernels_match_on_a_processor_without_avx512(tmp_path):
    code = f"""
import runpy
from ferlib.kernels.simd import LANES
assert LANES == 8
test = runpy.run_path({__file__!r})["test_outputs_gradients_and_statistics_match"]
test.hypothesis.inner_test(growth=32, depths=[2, 1], images=3, height=4, width=7, threads=2)
"""
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)


def test_the_kernels_stay_in_float32_under_autocast():
    model, x = DenseNet(16, depths=(1, 1, 1)), torch.rand(2, 1, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        actual = kernels.forward(model, x)
    assert torch.equal(actual, kernels.forward(model, x))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.blocks[0].layers[0], "norm", nn.GroupNorm(4, 16)),
        lambda model: setattr(model.blocks[0].layers[0].norm, "momentum", None),
        lambda model: model.blocks[0].eval(),
        lambda model: model.stem.register_forward_hook(lambda *call: -call[2]),
    ],
)
def test_a_model_that_a_learner_changed_runs_as_they_changed_it(change):
    model, x = DenseNet(16, depths=(1, 1)), torch.rand(2, 1, 8, 8)
    change(model)
    assert torch.equal(kernels.forward(model, x), model(x))


@pytest.mark.parametrize(
    ("growth", "kind", "side"), [(12, "separable", 8), (16, "standard", 8), (16, "separable", 9)]
)
def test_unsupported_inputs_use_the_plain_modules(growth, kind, side):
    model, x = DenseNet(growth, kind, (1, 1)), torch.rand(2, 1, side, side)
    assert torch.equal(kernels.forward(model, x), model(x))
