"""Collectives beside Gloo's on CPU tensors, and put and get beside memcpy. Run it under torchrun."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

import torch_keel  # noqa: F401

KIB, MIB = 1 << 10, 1 << 20
ROUNDS = 9

Call = Callable[[], object]


def seconds(call: Call, repetitions: int) -> float:
    """For one of many back-to-back calls, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repetitions):
        call()
    torch.accelerator.synchronize()
    elapsed = torch.tensor((time.perf_counter() - start) / repetitions)
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return elapsed.item()


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks, {text}", flush=True)


def compare(name: str, ours: Call, baseline: str, theirs: Call, repetitions: int) -> None:
    times = [(seconds(ours, repetitions), seconds(theirs, repetitions)) for _ in range(ROUNDS + 1)][1:]
    speed = statistics.median(b / a for a, b in times)
    say(f"{name}: {statistics.median(a for a, _ in times) * 1e6:.0f} us, {speed:.2f} times as fast as {baseline}")


def all_reduce(name: str, size: int, repetitions: int) -> None:
    ours, theirs = torch.zeros(size // 4, device="keel"), torch.zeros(size // 4)
    compare(
        f"all-reduce of {name}", lambda: dist.all_reduce(ours), "Gloo", lambda: dist.all_reduce(theirs), repetitions
    )


def one_sided(rank: int, size: int) -> None:
    left, right = (rank - 1) % size, (rank + 1) % size
    tensor = symm_mem.empty(32 * MIB, dtype=torch.uint8, device=torch.device("keel")).zero_()
    world: Any = dist.group.WORLD
    handle = symm_mem.rendezvous(tensor, world)
    source, target = torch.ones(2, 32 * MIB, dtype=torch.uint8)

    def memcpy() -> None:
        ctypes.memmove(target.data_ptr(), source.data_ptr(), 32 * MIB)

    def on_even_ranks(call: Call) -> Call:
        return call if rank % 2 == 0 else lambda: None

    ops = torch.ops.symm_mem
    compare("put of 32 MiB", on_even_ranks(lambda: ops.nvshmem_put(tensor, right)), "memcpy", on_even_ranks(memcpy), 10)
    compare("get of 32 MiB", on_even_ranks(lambda: ops.nvshmem_get(tensor, right)), "memcpy", on_even_ranks(memcpy), 10)

    word, partner = tensor[:8], left if rank % 2 else right

    def round_trip() -> None:
        if rank % 2:
            handle.wait_signal(partner)
        ops.nvshmem_put(word, partner)
        handle.put_signal(partner)
        if rank % 2 == 0:
            handle.wait_signal(partner)

    median = statistics.median(seconds(round_trip, 2000) for _ in range(ROUNDS))
    say(f"8-byte put and signal, there and back: {median * 1e6:.1f} us")


def main() -> None:
    torch.accelerator.set_device_index(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,keel:keel")
    all_reduce("64 KiB", 64 * KIB, 200)
    all_reduce("32 MiB", 32 * MIB, 3)
    one_sided(dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
