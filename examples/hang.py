"""Both ranks send first, which hangs on NCCL. Run it on two ranks with `keel run --gpu h100 torchrun`."""

import os

import torch
import torch.distributed as dist

rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
mine, theirs = torch.ones(1 << 20, device="cuda"), torch.empty(1 << 20, device="cuda")
dist.send(mine, 1 - rank)
dist.recv(theirs, 1 - rank)
print(theirs.sum().item())
