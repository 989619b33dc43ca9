import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from ferlib.models import (
    LWCNN,
    NonLocal,
    SqueezeExcite,
    TinyNet,
    count_macs,
    load_model,
    save_model,
)


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(("size", "pool_size"), [(6, 1), (8, 4), (10, 4)])
def test_the_non_local_block_computes_scaled_dot_product_attention(size, pool_size):
    block, x = NonLocal(16, 24, pool_size), torch.randn(2, 16, size, size)
    queries, keys, values = block.query(x), block.key(block.pool(x)), block.value(block.pool(x))
    scores = torch.einsum("nchw,nck->nhwk", queries, keys.flatten(2)) / keys.shape[1] ** 0.5
    attended = torch.einsum("nhwk,nck->nchw", scores.softmax(3), values.flatten(2))
    torch.testing.assert_close(block(x), block.project(attended), atol=1e-4, rtol=1e-4)


def test_eq_1_scales_each_channel_by_one_to_two():
    x = torch.rand(3, 32, 4, 4) + 0.1
    ratio = SqueezeExcite(32)(x) / x
    assert ((ratio > 1) & (ratio < 2)).all()
    torch.testing.assert_close(ratio, ratio[:, :, :1, :1].expand_as(x))
    assert (SqueezeExcite(32, residual=False)(x) < x).all()


def test_the_three_flows_have_the_papers_shapes():
    model, x, shapes = LWCNN(), torch.rand(2, 1, 48, 48), []
    for module in (*model.entry, model.middle, model.exit, model.head):
        x = module(x)
        shapes.append(tuple(x.shape[1:]))
    stages = [(16, 24, 24), (32, 12, 12), (64, 6, 6), (128, 3, 3)]
    assert shapes == [(8, 48, 48)] * 2 + stages + [(128, 3, 3)] * 2 + [(256, 2, 2), (7,)]
    assert len(model.middle) == 8


@pytest.mark.parametrize("non_local", [True, False])
@pytest.mark.parametrize("squeeze", [True, False])
def test_each_switch_removes_its_own_blocks_and_survives_saving(non_local, squeeze, tmp_path):
    model, x = LWCNN(non_local, squeeze).eval(), torch.rand(2, 1, 48, 48)
    types = [type(module) for module in model.modules()]
    assert (types.count(NonLocal), types.count(SqueezeExcite)) == (5 * non_local, 2 * squeeze)
    save_model(model, tmp_path / "weights")
    torch.testing.assert_close(load_model(tmp_path / "weights")(x), model(x))


@pytest.mark.parametrize("model_class", [LWCNN, TinyNet])
def test_the_macs_match_the_flop_counter(model_class):
    model = model_class().eval()
    math_backend = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with math_backend, FlopCounterMode(display=False) as counter:
        model(torch.rand(1, 1, 48, 48))
    assert 2 * count_macs(model) == counter.get_total_flops()


def test_normalised_gates_vary_despite_a_shared_offset():
    channel_means = torch.randn(64, 256) + 1000 * torch.randn(256)
    plain, normalised = (SqueezeExcite(256, normalize=flag).gate for flag in (False, True))
    assert plain(channel_means).std(0).median() < 0.001
    assert normalised(channel_means).std(0).min() > 0.1


def test_the_backward_pass_is_the_same_in_channels_last_format():
    """A strided 1 x 1 convolution of 8 channels crashes here on CPUs with AVX-512."""
    stage, x, gradients = LWCNN().entry[2], torch.randn(7, 8, 48, 48), []
    for memory_format in (torch.contiguous_format, torch.channels_last):
        stage.to(memory_format=memory_format).zero_grad()
        stage(x.clone(memory_format=memory_format).requires_grad_()).relu().mean().backward()
        gradients.append(stage.shortcut[0].weight.grad.clone())
    torch.testing.assert_close(*gradients)
