"""Data-parallel training, then a put through symmetric memory.

torchrun --standalone --nproc-per-node 2 examples/distributed.py
"""

import os
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from gpt import GPT

import torch_keel  # noqa: F401


def train(rank: int) -> None:
    model = torch.nn.parallel.DistributedDataParallel(GPT(vocabulary=64, width=64, context=32).to("keel"))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, 21):
        tokens = (
            torch.randint(64, (8, 1), device="keel") + torch.arange(33, device="keel")
        ) % 64  # It learns to count.
        loss = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % 5 == 0:
            mean = loss.detach()
            dist.all_reduce(mean, dist.ReduceOp.AVG)
            if rank == 0:
                print(f"step {step}: loss {mean.item():.3f}", flush=True)


def pass_to_the_right(rank: int, size: int) -> None:
    slots = symm_mem.empty(size, device=torch.device("keel")).fill_(rank)
    world: Any = dist.group.WORLD
    handle = symm_mem.rendezvous(slots, world)
    handle.barrier()  # Or a put could land before its target's fill.
    left, right = (rank - 1) % size, (rank + 1) % size
    torch.ops.symm_mem.nvshmem_put(slots[rank], right)
    handle.put_signal(right)
    handle.wait_signal(left)
    print(f"rank {rank} got {slots[left].item():.0f} from rank {left}\n", end="", flush=True)


def main() -> None:
    torch.accelerator.set_device_index(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("keel")
    train(dist.get_rank())
    pass_to_the_right(dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
