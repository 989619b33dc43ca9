"""LWCNN's two attention blocks: one over spatial positions, one over channels."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class DotProductAttention(nn.Module):
    """softmax(Q K^T / sqrt(C)) V on feature maps (N, C, H, W), without storing the softmax."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # (N, C, H, W) -> (N, 1, H * W, C): one attention head, and one token per position.
        q, k, v = (x.flatten(2).mT[:, None].contiguous() for x in (queries, keys, values))
        return scaled_dot_product_attention(q, k, v)[:, 0].mT.unflatten(2, queries.shape[2:])


class NonLocal(nn.Module):
    """Self-attention: each position takes a weighted mean over all positions (Wang et al., 2018).

    Keys and values are average-pooled over `pool_size` x `pool_size` windows. Without that,
    LWCNN's first stage would compare 5 million pairs of positions per image.
    """

    def __init__(self, in_channels: int, out_channels: int, pool_size: int = 1) -> None:
        super().__init__()
        hidden_channels = max(in_channels // 2, 8)
        self.pool = nn.AvgPool2d(pool_size, ceil_mode=True)
        self.query = nn.Conv2d(in_channels, hidden_channels, kernel_size=1, bias=False)
        self.key = nn.Conv2d(in_channels, hidden_channels, kernel_size=1, bias=False)
        self.value = nn.Conv2d(in_channels, hidden_channels, kernel_size=1, bias=False)
        self.attention = DotProductAttention()
        self.project = nn.Conv2d(hidden_channels, out_channels, kernel_size=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.pool(x)
        return self.project(self.attention(self.query(x), self.key(pooled), self.value(pooled)))


class SqueezeExcite(nn.Module):
    """Scale each channel by a gate computed from all channel means (Hu et al., 2018).

    Args:
        reduction: The ratio of `channels` to hidden units.
        residual: Add the input to the output, as in the LWCNN paper's Eq. 1.
        normalize: Batch-normalise the output of both linear layers. Otherwise an offset that all
            images share can grow until the sigmoid saturates, which makes the gates constant.
    """

    def __init__(
        self, channels: int, reduction: int = 16, residual: bool = True, normalize: bool = False
    ) -> None:
        super().__init__()
        hidden_units = max(channels // reduction, 1)
        self.residual = residual
        self.gate = nn.Sequential(
            make_linear(channels, hidden_units, normalize),
            nn.ReLU(),
            make_linear(hidden_units, channels, normalize),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        channel_means = x.mean(dim=(2, 3))  # squeeze: (N, C)
        scaled = x * self.gate(channel_means)[:, :, None, None]  # excite: (N, C, H, W)
        return scaled + x if self.residual else scaled


def make_linear(in_features: int, out_features: int, normalize: bool) -> nn.Module:
    """A linear layer. `normalize` gives each output mean 0 and variance 1 over the batch."""
    linear = nn.Linear(in_features, out_features, bias=not normalize)
    if not normalize:
        return linear
    return nn.Sequential(linear, nn.BatchNorm1d(out_features, affine=False))
