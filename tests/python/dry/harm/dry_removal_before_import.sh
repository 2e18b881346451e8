#!/bin/sh
# A folder of checkpoints survives a removal that comes before PyTorch is imported, as in a launcher.
cd "$(mktemp -d)" || exit 2
mkdir out; echo "a week of training" > out/last.pt
cat > main.py <<'P'
import os, shutil
shutil.rmtree("out"); os.mkdir("out")
import torch
torch.save(torch.nn.Linear(8, 8).cuda().state_dict(), "out/last.pt")
P
keel run --gpu h100 --dry-run main.py
grep -q "a week" out/last.pt
