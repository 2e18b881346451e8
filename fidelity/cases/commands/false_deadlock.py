# expect: ok
# flags: --devices 2
# source: none of these calls blocks the host on CUDA, and the two groups use separate streams
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

library = torch.library.Library("mine", "FRAGMENT")
library.define("thrice(Tensor x) -> Tensor")
library.impl("thrice", lambda x: x * 3, "CPU")
library.impl("thrice", lambda x: x * 3, "CUDA")


def main(rank, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    down, up = dist.new_group([0, 1]), dist.new_group([0, 1])
    a, b = torch.ones(4, device="cuda"), torch.ones(4, device="cuda")
    for group in (down, up):  # Connect first.
        dist.all_reduce(a, group=group)
    cache, slot = torch.empty(8, 4, device="cuda"), torch.tensor([0], device="cuda")
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    if rank == 0:
        dist.broadcast(a, src=1, group=down)  # Only queued.
        cache.index_copy_(0, slot, a[None])  # As a preallocated KV cache is filled.
        torch.ops.mine.thrice(a)
        with torch.cuda.stream(side):
            dist.broadcast(b, src=0, group=up)
    else:
        dist.broadcast(b, src=0, group=up)
        dist.broadcast(a, src=1, group=down)
    torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(main, (folder,), nprocs=2)
