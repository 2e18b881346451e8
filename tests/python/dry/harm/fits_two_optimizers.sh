#!/bin/sh
# --steps waits for the generator's optimizer, which steps once for five of the critic's.
cd "$(mktemp -d)" || exit 2
mkdir tmp; export TMPDIR=$PWD/tmp

cat > train.py <<'P'
import torch
critic, generator = (torch.nn.Linear(1024, 1024).cuda() for _ in range(2))
for_critic, for_generator = (torch.optim.Adam(each.parameters()) for each in (critic, generator))
for i in range(100):
    critic(torch.randn(64, 1024, device="cuda")).sum().backward(); for_critic.step()
    if i % 5 == 4:
        generator(torch.randn(30_000_000, 1024, device="cuda")).sum().backward(); for_generator.step()   # 114 GiB
P
keel run --gpu h100 --dry-run --steps 3 --report r.json train.py 2> err; status=$?
grep -E "^keel: [^d]|ended" err; grep '^  "fits"' r.json; echo "status $status"
! grep -q "keel: it.* fits" err && ! grep -q '^  "fits": true' r.json
