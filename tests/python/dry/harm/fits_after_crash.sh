#!/bin/sh
# A crash that a wrapper turns into sys.exit(1), as mp.spawn does, is no fit.
cd "$(mktemp -d)" || exit 2
mkdir tmp; export TMPDIR=$PWD/tmp

cat > train.py <<'P'
import torch
def work(rank):
    model = torch.nn.Linear(1024, 1024).cuda()
    model(torch.randn({}["batch_size"], 1024, device="cuda"))
if __name__ == "__main__":
    torch.multiprocessing.spawn(work)
P
keel run --gpu h100 --dry-run --steps 3 --report r.json train.py 2> err; status=$?
grep -E "^keel: [^d]|ended" err; grep '^  "fits"' r.json; echo "status $status"
! grep -q "keel: it.* fits" err && ! grep -q '^  "fits": true' r.json
