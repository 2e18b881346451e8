"""Fused operators, made of PyTorch's. As on the chip, half precision is computed in float32 and rounded once."""

import torch
from torch import Tensor

from ._library import operator, require_npu


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@operator
def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The result, and the reciprocal of each root mean square."""
    require_npu("npu_rms_norm", self, gamma)
    if gamma.dim() == 0 or self.shape[-gamma.dim() :] != gamma.shape:
        raise RuntimeError(
            f"npu_rms_norm: gamma's shape {list(gamma.shape)} does not end the input's, {list(self.shape)}"
        )
    x = _wide(self)
    rstd = (x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
    return (x * rstd * gamma).to(self.dtype), rstd.detach()


@operator
def npu_rotary_mul(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    """``r1`` has the cosines and ``r2`` the sines."""
    require_npu("npu_rotary_mul", self, r1, r2, rotate)
    if rotary_mode not in ("half", "interleave"):
        raise RuntimeError(f"npu_rotary_mul: rotary_mode must be 'half' or 'interleave', not {rotary_mode!r}")
    if self.shape[-1] % 2:
        raise RuntimeError(f"npu_rotary_mul: the last dimension must be even, but is {self.shape[-1]}")
    x = _wide(self)
    if rotate is not None:
        turned = x @ rotate.to(x.dtype)
    elif rotary_mode == "half":
        first, second = x.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    else:
        turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    return (x * r1 + turned * r2).to(self.dtype)


@operator
def npu_swiglu(self: Tensor, dim: int = -1) -> Tensor:
    require_npu("npu_swiglu", self)
    if self.size(dim) % 2:
        raise RuntimeError(f"npu_swiglu: dimension {dim} must be even, but is {self.size(dim)}")
    gate, value = _wide(self).chunk(2, dim)
    return (torch.nn.functional.silu(gate) * value).to(self.dtype)
