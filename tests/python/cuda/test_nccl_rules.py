"""What ProcessGroupNCCL refuses. This is plain PyTorch with one rank, so an H100 runs it, and a hollow one."""

import pytest
import torch
import torch.distributed as dist
from releases import FIRST_NCCL
from torch.distributed import ReduceOp


@pytest.fixture(scope="module", autouse=True)
def world():
    device = torch.device("cuda", 0)
    dist.init_process_group(FIRST_NCCL, store=dist.HashStore(), rank=0, world_size=1, device_id=device)
    yield
    dist.destroy_process_group()


def zeros(dtype=torch.float32):
    return torch.zeros(2, 3, 2, 2, dtype=dtype, device="cuda")


def plain(like):
    return torch.zeros(like.shape, dtype=like.dtype, device="cuda")


NEED_CONTIGUITY = {
    "all_reduce": dist.all_reduce,
    "reduce": lambda x: dist.reduce(x, 0),
    "broadcast": lambda x: dist.broadcast(x, 0),
    "all_gather": lambda x: dist.all_gather([plain(x)], x),
    "all_gather's tensor": lambda x: dist.group.WORLD._allgather_base(x, plain(x)).wait(),
    "gather": lambda x: dist.gather(x, [plain(x)], 0),
    "reduce_scatter": lambda x: dist.reduce_scatter(x, [plain(x)]),
    "all_to_all": lambda x: dist.all_to_all([plain(x)], [x]),
    "all_to_all_single": lambda x: dist.all_to_all_single(x, plain(x)),
}


@pytest.mark.parametrize("name", NEED_CONTIGUITY)
def test_contiguity(name):
    NEED_CONTIGUITY[name](zeros())
    NEED_CONTIGUITY[name](zeros().contiguous(memory_format=torch.channels_last))
    for tensor in (zeros().transpose(2, 3), zeros()[:, 0]):
        with pytest.raises(ValueError, match="Tensors must be contiguous"):
            NEED_CONTIGUITY[name](tensor)


def test_the_lists_of_a_gather_and_a_scatter_may_be_strided():
    dist.all_gather([zeros()[:, 0]], plain(zeros()[:, 0]))
    dist.reduce_scatter(plain(zeros()[:, 0]), [zeros()[:, 0]])


@pytest.mark.parametrize("dtype", [torch.int8, torch.bool, torch.bfloat16, torch.cfloat, torch.float8_e5m2], ids=str)
def test_types_that_it_has(dtype):
    dist.all_reduce(zeros(dtype))
    dist.broadcast(zeros(dtype), 0)


@pytest.mark.parametrize("dtype", [torch.int16, torch.uint16, torch.uint64], ids=str)
def test_types_that_it_lacks(dtype):
    for name in ("all_reduce", "broadcast", "all_gather"):
        with pytest.raises(TypeError, match="data type is not supported for NCCL process group"):
            NEED_CONTIGUITY[name](zeros(dtype))
    with pytest.raises(RuntimeError, match="Unconvertible NCCL type"):
        dist.all_to_all_single(zeros(dtype), zeros(dtype))


@pytest.mark.parametrize(
    ("dtype", "op", "error", "message"),
    [
        (torch.int32, ReduceOp.BOR, ValueError, "Cannot use ReduceOp.BOR with NCCL"),
        (torch.int32, ReduceOp.BAND, ValueError, "Cannot use ReduceOp.BAND with NCCL"),
        (torch.int32, ReduceOp.BXOR, ValueError, "Cannot use ReduceOp.BXOR with NCCL"),
        (torch.bool, ReduceOp.AVG, TypeError, "Cannot use ReduceOp.AVG with boolean inputs"),
        (torch.int32, dist._make_nccl_premul_sum(2.0), TypeError, "PreMulSum Data type must be half"),
        (torch.float8_e4m3fnuz, ReduceOp.SUM, RuntimeError, "Unsupported Float8 type for NCCL reduction"),
    ],
)
def test_reductions(dtype, op, error, message):
    with pytest.raises(error, match=message):
        dist.all_reduce(zeros(dtype), op)


def test_a_send_needs_a_dense_tensor():
    with pytest.raises(ValueError, match="Tensors for P2P must be non-overlapping and dense"):
        dist.isend(zeros()[:, 0], 0)


def test_a_tensor_off_the_bound_device():
    with pytest.raises(dist.DistBackendError, match="not on device passed to init_process_group"):
        dist.all_reduce(torch.empty(1, device="cuda:1"))
