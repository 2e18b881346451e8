# expect: ok
# source: docs/usage.md, "Ctrl-C during a wait". On a GPU backward() returns at once here, and the loop takes the
#   signal.
import os
import signal
import threading
import time

import torch

signal.signal(signal.SIGINT, signal.default_int_handler)
x = torch.ones(8, 8, device="cuda", requires_grad=True)
loss = torch.nn.functional.layer_norm(x, (8,)).sum()
# CUDA loads a kernel at its first launch, and that may wait.
torch.autograd.grad(loss, x, retain_graph=True)
torch.cuda._sleep(15_000_000_000)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
start = time.monotonic()
try:
    loss.backward()
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    took = time.monotonic() - start
    print(f"interrupted after {took:.1f} s", flush=True)
    os._exit(took > 10)
