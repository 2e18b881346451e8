"""A CUDA program with a stream race. Run it with `keel run --gpu h100 --sanitize examples/race.py`."""

import torch

x = torch.randn(256, 256, device="cuda")
y = x @ x
side = torch.cuda.Stream()
with torch.cuda.stream(side):  # side.wait_stream(torch.cuda.current_stream()) is missing before this.
    total = y.sum()
side.synchronize()
