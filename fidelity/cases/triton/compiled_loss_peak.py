# expect: ok
# needs: triton
# gpu: rtx4090
# flags: --dry-run
# source: inferred, not measured: Inductor fuses the cast, the cap and the loss, and holds the bfloat16 logits and their
#   gradient (4 GiB each here) and no float32 copy. Reduced from nanochat's d20 (commit 67aaca9), whose peak on 8 H100s
#   is 75422 MiB in ten public reports.
import torch
import torch.nn.functional as F

head = torch.nn.Linear(1024, 65536, bias=False, device="cuda", dtype=torch.bfloat16)


@torch.compile
def loss_of(x, wanted):
    return F.cross_entropy((torch.tanh(head(x) / 20) * 20).float(), wanted)


x = torch.randn(32768, 1024, device="cuda", dtype=torch.bfloat16, requires_grad=True)
loss_of(x, torch.randint(65536, (32768,), device="cuda")).backward()
assert torch.cuda.max_memory_allocated() < 14 << 30
