"""A tour of the runtime, as an Ascend program: `keel run --npu --devices 2 examples/ascend_runtime.py`."""

import os
import tempfile

os.environ.setdefault("KEEL_KERNELS", "aten")  # Keel reads this when PyTorch is imported.

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

npu, keel = torch.get_device_module("npu"), vars(torch)["keel"]
MIB = 1 << 20


def pinned_memory() -> str:
    for _ in range(3):
        torch.empty(33 * MIB, dtype=torch.uint8, pin_memory=True)
    stats = npu.host_memory_stats()
    return f"three requests of 33 MiB in turn hold {stats['allocated_bytes.current'] // MIB} MiB"


def is_reclaimed(is_lazy: bool) -> bool:
    """Whether an allocation that the cache can serve also collects a block that another stream has finished with."""
    npu.memory._set_allocator_settings(f"multi_stream_lazy_reclaim:{is_lazy}")
    before = npu.memory_stats()["active.all.current"]
    torch.empty(256, device="npu").record_stream(npu.Stream())
    npu.synchronize()
    torch.empty(256, device="npu")
    return bool(npu.memory_stats()["active.all.current"] == before)


def put_and_get(rank: int) -> str:
    put, got = (symm_mem.empty(2, device=torch.device("npu", rank)).fill_(rank + 1) for _ in range(2))
    for tensor in (put, got):
        symm_mem.rendezvous(tensor, dist.group.WORLD)  # type: ignore[arg-type]
    dist.barrier()
    if rank == 1:
        torch.ops.symm_mem.nvshmem_put(put, 0)
    else:
        torch.ops.symm_mem.nvshmem_get(got, 1)
    dist.barrier()
    return f"rank 0 had [1.0, 1.0], was sent {put.tolist()} and fetched {got.tolist()}"


def kernel_library() -> str:
    npu.synchronize()
    before = keel.launch_stats()
    torch.nn.Linear(8, 8, device="npu")(torch.ones(4, 8, device="npu")).relu().sum().backward()
    npu.synchronize()
    served, queued = (keel.launch_stats()[key] - before[key] for key in ("library", "queued"))
    return f"the kernel library served {served} of a small model's {queued} launches"


def tour(rank: int, store: str) -> None:
    # A process has one pinned allocator, so each rank shows one.
    os.environ["PYTORCH_NPU_ALLOC_CONF"] = f"pin_memory_expandable_segments:{rank == 1}"
    npu.set_device(rank)
    pinned = [pinned_memory()] * 2
    dist.init_process_group("hccl", f"file://{store}", rank=rank, world_size=2)
    dist.all_gather_object(pinned, pinned[rank])
    lines = {
        "Caching pinned memory": pinned[0],
        "Expandable pinned memory": pinned[1],
        "Lazy reclaim": f"a hit polls other streams: {is_reclaimed(False)} without it, {is_reclaimed(True)} with it",
        "Put and get": put_and_get(rank),
        "DIOPI": kernel_library(),
    }
    if rank == 0:
        print(*(f"{title}: {text}" for title, text in lines.items()), sep="\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(tour, (f"{folder}/store",), nprocs=2)  # type: ignore[attr-defined, no-untyped-call]
