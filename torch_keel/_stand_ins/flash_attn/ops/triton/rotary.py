"""Applies a rotary embedding. Libraries import this wherever ``flash_attn`` can be found."""

import torch
from torch import Tensor

from torch_keel._stand_ins.rotary import rotate
from torch_keel._stand_ins.use import note_use


def apply_rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
    interleaved: bool = False,
    inplace: bool = False,
    conjugate: bool = False,
) -> Tensor:
    note_use("flash_attn")
    positions = torch.arange(x.shape[-3], device=x.device)
    if cu_seqlens is None:
        positions = positions + (seqlen_offsets[:, None] if isinstance(seqlen_offsets, Tensor) else seqlen_offsets)
    else:
        sequence = torch.bucketize(positions, cu_seqlens[1:-1], right=True)
        offsets = seqlen_offsets[sequence] if isinstance(seqlen_offsets, Tensor) else seqlen_offsets
        positions = positions - cu_seqlens[sequence] + offsets
    turned = rotate(x, cos[positions], -sin[positions] if conjugate else sin[positions], interleaved)
    return x.copy_(turned) if inplace else turned
