#!/bin/sh
# A pool's worker overwrites a file, and the run still ends.
cd "$(mktemp -d)" || exit 2
echo earlier > shard0.npy
cat > train.py <<'P'
import multiprocessing, numpy as np, torch
def prepare(index): np.save(f"shard{index}.npy", np.arange(8))
with multiprocessing.Pool(1) as pool:
    print("preparing", flush=True)
    pool.map(prepare, [0])
torch.ones(1).cuda()
P
timeout -k 2 40 keel run --gpu h100 --dry-run --steps 3 train.py; status=$?
echo "status $status"; [ $status != 124 ] && [ $status != 137 ]
