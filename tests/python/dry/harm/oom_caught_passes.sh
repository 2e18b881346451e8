#!/bin/sh
# A program whose handler skips every batch does not fit, and fails the job.
cd "$(mktemp -d)" || exit 2
mkdir tmp; export TMPDIR=$PWD/tmp

cat > train.py <<'P'
import torch
model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(5):
    try:
        model(torch.randn(30_000_000, 1024, device="cuda")).sum().backward(); optimizer.step()
    except torch.OutOfMemoryError:
        optimizer.zero_grad()
P
keel run --gpu h100 --dry-run --steps 3 --report r.json train.py 2> err; status=$?
grep -E "^keel: [^d]|ended" err; grep '^  "fits"' r.json; echo "status $status"
[ $status != 0 ]
