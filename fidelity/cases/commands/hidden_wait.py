# expect: ok
# source: index_copy_ does not synchronise on CUDA; docs/waiting-operators.md does not list it
import torch

cache, slot, row = torch.empty(8, 4, device="cuda"), torch.tensor([0], device="cuda"), torch.ones(1, 4, device="cuda")
cache.index_copy_(0, slot, row)  # CUDA loads a kernel at its first launch, and that may wait.
torch.cuda.synchronize()
torch.cuda._sleep(3_000_000_000)
slept = torch.cuda.current_stream().record_event()
cache.index_copy_(0, slot, row)
assert not slept.query(), "the call waited for the stream"
