# expect: error (constrained to|not on device passed)
# flags: --devices 2
# env: TORCH_DIST_USE_NCCL2=0
# source: torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp initNCCLComm (bound_device_id_)
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def main(rank, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl", init_method=f"file://{folder}/store", rank=rank, world_size=2, device_id=torch.device("cuda", rank)
    )
    dist.all_reduce(torch.ones(2, device=f"cuda:{1 - rank}"))
    torch.cuda.synchronize()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(main, args=(folder,), nprocs=2)
