"""A kernel whose last tile is stored without a mask. Try `keel run --gpu h100 --sanitize examples/overrun.py`."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def double(source: tl.tensor, target: tl.tensor, count: tl.tensor) -> None:
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(source + offsets, mask=offsets < count)
    tl.store(target + offsets, 2 * values)


x = torch.ones(100, device="cuda")
y = torch.empty_like(x)
double[(2,)](x, y, 100)
print(y.sum().item())
