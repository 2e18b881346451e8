# expect: ok
# gpu: h100
# flags: --devices 2
# source: rank 1's timer thread comes to group a after 4 s, which frees rank 0 for group b.
#   Its stack is only in threading.py until then.
import tempfile
import threading

import torch
import torch.distributed as dist


def meet(rank, group):
    torch.cuda.set_device(rank)
    with torch.cuda.stream(torch.cuda.Stream()):
        dist.all_reduce(x := torch.ones(1, device="cuda"), group=group)
        assert x.item() == 2


def work(rank, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=2)
    a, b = dist.new_group(), dist.new_group()
    meet(rank, a), meet(rank, b)
    if rank == 0:
        meet(rank, a)
    else:
        threading.Timer(4, meet, (rank, a)).start()
    meet(rank, b)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (folder,), nprocs=2)
