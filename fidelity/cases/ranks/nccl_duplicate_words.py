# expect: error Multiple Ranks are using the same GPU
# needs: torch>=2.13
# gpu: h100
# flags: --devices 2
# env: TORCH_DIST_USE_NCCL2=0
# source: NCCL 2.30.3 and later, src/init.cc:1057; the libnccl.so.2 beside PyTorch 2.14.1 has no "Duplicate GPU
#   detected".
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def main(rank, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    dist.all_reduce(torch.ones(4, device="cuda:0"))
    torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(main, args=(folder,), nprocs=2)
