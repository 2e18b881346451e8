#!/bin/sh
# A length that comes from large CPU data is real, or else its line is listed.
cd "$(mktemp -d)" || exit 2
cat > train.py <<'P'
import torch
longest = max(torch.ones(64, 8192).sum(1).long().tolist())     # 8192, and 0 in a dry run
torch.empty(longest + 1, 4 << 20, device="cuda")                # 128 GiB
P
keel run --gpu h100 --dry-run train.py 2> err; grep -E "^keel: it|zero" err
grep -qE "does not fit|read as zero" err
