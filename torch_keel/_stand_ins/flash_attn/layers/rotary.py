"""The rotary embedding, as a function and as a module."""

from typing import Any

import torch
from torch import Tensor

from keel import Unsupported

from ..ops.triton.rotary import apply_rotary


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    return apply_rotary(x, cos, sin, seqlen_offsets, cu_seqlens, max_seqlen, interleaved, inplace)


apply_rotary_emb_func = apply_rotary_emb


class RotaryEmbedding(torch.nn.Module):
    """Subclasses use its tables, so those have the real one's names."""

    inv_freq: Tensor

    def __init__(
        self, dim: int, base: float = 10000.0, interleaved: bool = False, scale_base: Any = None, device: Any = None
    ) -> None:
        super().__init__()
        if scale_base is not None:
            raise Unsupported("Keel's flash_attn has no scale_base in its RotaryEmbedding")
        self.dim, self.base, self.interleaved, self.scale = dim, float(base), interleaved, None
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        self._cos_cached = self._sin_cached = torch.empty(0)

    def _compute_inv_freq(self, device: Any = None) -> Tensor:
        return torch.pow(self.base, torch.arange(0, self.dim, 2, device=device, dtype=torch.float32) / -self.dim)

    def _update_cos_sin_cache(self, seqlen: int, device: Any = None, dtype: Any = None) -> None:
        table = self._cos_cached
        if seqlen > len(table) or (table.device, table.dtype) != (device, dtype) or table.is_inference():
            angles = torch.arange(seqlen, device=device)[:, None] * self._compute_inv_freq(device)
            self._cos_cached, self._sin_cached = angles.cos().to(dtype), angles.sin().to(dtype)

    def forward(
        self, qkv: Tensor, kv: Tensor | None = None, seqlen_offset: int | Tensor = 0, max_seqlen: int | None = None
    ) -> Any:
        """It takes packed queries, keys and values, or else queries and then the other two, and changes them."""
        if max_seqlen is not None or isinstance(seqlen_offset, int):
            self._update_cos_sin_cache(max_seqlen or qkv.shape[1] + int(seqlen_offset), qkv.device, qkv.dtype)
        for whole, index in ((qkv, 0), (qkv, 1)) if kv is None else ((qkv.unsqueeze(2), 0), (kv, 0)):
            apply_rotary_emb(
                whole[:, :, index], self._cos_cached, self._sin_cached, self.interleaved, True, seqlen_offset
            )
        return qkv if kv is None else (qkv, kv)
