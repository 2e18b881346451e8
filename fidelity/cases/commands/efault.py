# expect: ok
# source: the two halves share no byte, and the first one's copy has been waited for
import tempfile

import torch

host, x = torch.empty(2, 250).pin_memory(), torch.ones(2, 250, device="cuda")
host[0].copy_(x[0], non_blocking=True)
torch.cuda.synchronize()
done = host[0].numpy()
torch.cuda._sleep(200_000_000)
host[1].copy_(x[1], non_blocking=True)
with tempfile.TemporaryFile(buffering=0) as file:
    assert file.write(done) == 1000
torch.cuda.synchronize()
