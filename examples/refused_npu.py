"""A product of integers, which works on a CPU and not on an NPU."""

import torch

counts = torch.ones(4, 4, dtype=torch.int64, device="npu")
print(counts @ counts)
