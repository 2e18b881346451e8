"""A CUDA program that only a CPU can run. Run it with `keel run --gpu h100 examples/refused.py`."""

import torch

counts = torch.ones(4, 4, dtype=torch.long, device="cuda")
print(counts @ counts)
