"""Two ranks, through the names of a CUDA program."""

import os

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from torch_npu.contrib import transfer_to_npu  # noqa: F401

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
backend, device = dist.group.WORLD._get_backend(torch.device("cuda")), torch.device("cuda", rank)
assert (dist.get_backend(), dist.get_backend(dist.new_group(backend="nccl")), device.type) == ("hccl", "hccl", "npu")

x = torch.ones(2).cuda()
dist.all_reduce(x, async_op=True).wait()
assert (x.tolist(), x.is_cuda, x.device) == ([2, 2], True, device)
assert backend.get_coll_stream_id(device) > 0
assert backend.get_p2p_stream_id(device, 1 - rank, 0) == -1
(dist.recv if rank else dist.send)(x, 1 - rank)
assert backend.get_p2p_stream_id(device, 1 - rank, 0) > 0

for refused, words in [
    (lambda: dist.all_reduce(x, dist.ReduceOp.BAND), "Cannot use ReduceOp.BAND with HCCL"),
    (lambda: dist.all_reduce(torch.ones(2, 2).cuda().t()), "Tensors must be contiguous"),
    (lambda: dist.reduce_scatter_tensor(x[:1].byte(), x.byte()), "Unsupported data type"),
]:
    with pytest.raises(RuntimeError, match=words):
        refused()

shared = symm_mem.empty(4, device=device).fill_(rank)
symm_mem.rendezvous(shared, dist.group.WORLD)
dist.barrier(device_ids=[rank])
if rank == 1:
    torch.ops.symm_mem.nvshmem_put(shared, 0)
dist.barrier(device_ids=[rank])
assert shared.tolist() == [1] * 4

event = torch.npu.Event(interprocess=True)
handles = [event.ipc_handle()]
if rank == 0:
    torch.keel.sleep(0.2)
    event.record()
dist.broadcast_object_list(handles, group=dist.new_group(backend="gloo"))
torch.npu.Event.from_ipc_handle(rank, handles[0]).synchronize()
assert event.query()

dist.recv(x, 1 - rank)
x.cpu()
