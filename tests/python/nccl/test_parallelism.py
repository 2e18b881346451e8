"""PyTorch's kinds of parallelism keep NCCL's rules, get no report, and give the results of one process."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory
from forks import on_ranks
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def layers(count):
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Linear(8, 8) for _ in range(count))).cuda(), torch.randn(8, 8).cuda()


def losses_of(model, x):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False), []
    for _ in range(3):
        losses.append(model(x).square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.stack(losses).tolist()


@on_ranks(2)
def test_ddp(rank):
    model, x = layers(2)
    expected = losses_of(copy.deepcopy(model), x)
    assert losses_of(nn.parallel.DistributedDataParallel(model), x) == pytest.approx(expected)


@on_ranks(4, bound=True)
def test_fsdp_with_tensor_parallelism(rank):
    model, x = layers(2)
    expected = losses_of(copy.deepcopy(model), x)
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("data", "tensor"))
    parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    assert losses_of(fully_shard(model, mesh=mesh["data"]), x) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize(("name", "stages"), [("GPipe", 1), ("1F1B", 1), ("Interleaved1F1B", 2)])
def test_pipelines(name, stages, bound):
    def run(rank):
        model, x = layers(3 * stages)
        whole = copy.deepcopy(model)
        nn.functional.mse_loss(whole(x), x).backward()
        own = range(rank, 3 * stages, 3)
        parts = [pipelining.PipelineStage(model[index], index, 3 * stages, x.device) for index in own]
        schedule = getattr(pipelining, "Schedule" + name)(parts if stages > 1 else parts[0], 4, nn.functional.mse_loss)
        schedule.step(*[x] * (rank == 0), target=x if rank == 2 else None)
        torch.testing.assert_close([model[i].weight.grad for i in own], [whole[i].weight.grad for i in own])

    on_ranks(3, bound=bound)(run)()


@pytest.mark.parametrize("size", [2, 4])
def test_asynchronous_tensor_parallelism(size):
    def run(rank):
        torch.manual_seed(0)
        for _ in range(3):
            a, b = torch.randn(size, 8, 16).cuda(), torch.randn(size, 16, 4).cuda()
            gathered, (product,) = torch.ops.symm_mem.fused_all_gather_matmul(a[rank], [b[rank]], 0, "0")
            torch.testing.assert_close([gathered, product], [a.flatten(0, 1), a.flatten(0, 1) @ b[rank]])
            share = torch.ops.symm_mem.fused_matmul_reduce_scatter(a[rank], b[rank], "sum", 0, "0")
            torch.testing.assert_close(share, (a @ b).sum(0).chunk(size)[rank])
        dist.barrier()

    on_ranks(size)(run)()


@on_ranks(2)
def test_compiled_ddp_and_fsdp(rank):
    first, x = layers(2)
    model = nn.Sequential(first, nn.Tanh(), nn.Softmax(1))
    expected = losses_of(copy.deepcopy(model), x)
    replicated = torch.compile(nn.parallel.DistributedDataParallel(copy.deepcopy(model)))
    assert losses_of(replicated, x) == pytest.approx(expected)
    assert losses_of(fully_shard(torch.compile(model)), x) == pytest.approx(expected)
    assert torch._inductor.metrics.generated_kernel_count > 0
