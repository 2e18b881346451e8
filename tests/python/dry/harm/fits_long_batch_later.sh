#!/bin/sh
# The batches' shapes vary and the tenth does not fit, so three steps' answer must say what it did not see.
cd "$(mktemp -d)" || exit 2
cat > train.py <<'P'
import torch
model = torch.nn.Linear(1024, 1024).cuda(); optimizer = torch.optim.Adam(model.parameters())
for length in [500, 900, 700, 300, 800, 600, 400, 900, 500, 30000]:
    model(torch.randn(256, length, 1024, device="cuda")).square().sum().backward(); optimizer.step()
P
keel run --gpu h100 --dry-run --steps 3 train.py 2> err; grep -E "^keel: it|ended" err
! grep -q "^keel: it fits on" err || grep -qiE "shapes|later (steps|batches)" err
