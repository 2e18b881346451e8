# expect: ok
# needs: triton
# gpu: a100-40gb
# flags: --dry-run
# source: flex_attention's documentation: compiled, it is one fused kernel that never holds the scores. These inputs,
#   outputs
#   and gradients are 0.5 GiB in all. This is one layer of torchtitan's default Llama 3 8B.
import torch
from torch.nn.attention.flex_attention import flex_attention

q, k, v = (torch.randn(1, 32, 8192, 128, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3))
torch.compile(flex_attention)(q, k, v).sum().backward()
peak = torch.cuda.max_memory_allocated() / 2**30
assert peak < 1.5, f"{peak:.1f} GiB"
