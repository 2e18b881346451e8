# expect: ok
# gpu: h100
# needs: triton
# source: Triton's compiler makes a float argument a scalar tensor, which has .to(). Liger's SwiGLU relies on it.
import torch
import triton
import triton.language as tl


@triton.jit
def scale(p, factor):
    tl.store(p, tl.load(p) * factor.to(tl.float32))


x = torch.ones(1, device="cuda")
scale[(1,)](x, 2.5)
assert x.item() == 2.5
