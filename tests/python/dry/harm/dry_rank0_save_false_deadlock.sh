#!/bin/sh
# A correct program, in which rank 0 saves and then all meet, has no deadlock.
cd "$(mktemp -d)" || exit 2
mkdir tmp; export TMPDIR=$PWD/tmp
cat > train.py <<'P'
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"]); torch.cuda.set_device(rank); dist.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 1024).cuda())
optimizer = torch.optim.Adam(model.parameters())
for _ in range(2):
    model(torch.randn(512, 1024, device="cuda")).sum().backward(); optimizer.step()
if rank == 0:
    torch.save(model.state_dict(), "last.pt")
dist.barrier()
P
keel run --gpu h100 --devices 2 --dry-run torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 train.py 2> err; status=$?
grep -E "keel: [^d]|keel: dead|ended" err; echo "status $status"; [ $status = 0 ] && ! grep -q deadlock err
