"""Rotary embeddings, as FlashAttention lays them out."""

import torch
from torch import Tensor


def rotate(x: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool) -> Tensor:
    """``x`` ends in tokens, heads and features, and the tables in tokens and pairs. Features beyond those stay."""
    pairs = cos.shape[-1]
    cos, sin, turned = cos.unsqueeze(-2).float(), sin.unsqueeze(-2).float(), x[..., : 2 * pairs]
    first, second = (turned[..., ::2], turned[..., 1::2]) if is_interleaved else turned.chunk(2, -1)
    halves = (first * cos - second * sin).to(x.dtype), (first * sin + second * cos).to(x.dtype)
    turned = torch.stack(halves, -1 if is_interleaved else -2).flatten(-2)
    return turned if 2 * pairs == x.shape[-1] else torch.cat([turned, x[..., 2 * pairs :]], -1)
