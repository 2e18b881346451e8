import concurrent.futures
import os

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from releases import needs_boxed_handles, needs_symmetric_query
from support import assert_same, blocked
from world import NEXT, PREVIOUS, RANK, SIZE, blank, mine, share_of, shares

pytestmark = pytest.mark.usefixtures("job")

ops = torch.ops.symm_mem


def joined(*shape, dtype=torch.float32, group=dist.group.WORLD):
    """This rank's share in symmetric memory, once every rank's is there."""
    tensor = symm_mem.empty(*shape, dtype=dtype, device="keel").copy_(mine(*shape, dtype=dtype))
    handle = symm_mem.rendezvous(tensor, group)
    handle.barrier()
    return tensor, handle


@needs_symmetric_query
def test_a_tensor_is_known_to_be_symmetric():
    assert symm_mem.is_symm_mem_tensor(joined(1024)[0])
    assert not symm_mem.is_symm_mem_tensor(blank(1))


def test_a_handle_describes_the_buffers():
    tensor, handle = joined(1024)
    assert symm_mem.rendezvous(tensor[5:], dist.group.WORLD) is handle
    assert (handle.rank, handle.world_size, handle.buffer_size) == (RANK, SIZE, 4096)
    assert handle.buffer_ptrs[RANK] == tensor.data_ptr()
    assert handle.buffer_ptrs_dev
    assert_same([handle.get_buffer(rank, (1024,), torch.float32) for rank in range(SIZE)], shares(1024))
    assert not handle.get_signal_pad(RANK).view(torch.int32).any()


def test_freeing_gives_back_memory_and_descriptors():
    joined(8)
    torch.keel.empty_cache()
    before = torch.keel.mem_get_info()[0], len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        joined(1 << 20)
    torch.keel.empty_cache()
    assert (torch.keel.mem_get_info()[0], len(os.listdir("/proc/self/fd"))) == before
    with pytest.raises(torch.OutOfMemoryError):
        symm_mem.empty(1 << 50, device="keel")


def test_symmetric_tensors_are_ordinary_operands():
    (a, _), (b, _) = joined(64, 64), joined(64, 64)
    expected = share_of(RANK, 64, 64) @ share_of(RANK, 64, 64)
    assert_same([a @ b, a @ mine(64, 64), torch.mm(mine(64, 64), a, out=b)], [expected] * 3)
    dist.all_reduce(a)
    assert_same(a, sum(shares(64, 64)))


def test_put_and_get_use_a_views_own_offset():
    tensor, handle = joined(SIZE + 2, 8)
    expected = share_of(RANK, SIZE + 2, 8)
    with blocked():
        ops.nvshmem_put(tensor[RANK], NEXT)
        ops.nvshmem_get(tensor[-1] if RANK == 0 else tensor[:0], NEXT)
        handle.barrier()
    expected[PREVIOUS] = share_of(PREVIOUS, SIZE + 2, 8)[PREVIOUS]
    if RANK == 0:
        expected[-1] = share_of(NEXT, SIZE + 2, 8)[-1]
    assert_same(tensor, expected)


@needs_boxed_handles
def test_get_out():
    (_, handle), out = joined(16), blank(6)
    ops.nvshmem_get_out(out, handle.boxed(), 3, 4, NEXT)
    assert_same(out, torch.cat([share_of(NEXT, 16)[3:7], torch.zeros(2)]))
    with pytest.raises(ValueError, match="cannot read 4 elements at offset 13"):
        ops.nvshmem_get_out(out, handle.boxed(), 13, 4, NEXT)


def test_signals_pass_a_value_round_the_ring():
    tensor, handle = joined(1)
    for lap in range(20):
        if lap or RANK:
            handle.wait_signal(PREVIOUS, channel=3)
        ops.nvshmem_put(tensor.add_(1), NEXT)
        handle.put_signal(NEXT, channel=3)
    handle.barrier()
    assert RANK or tensor.item() == share_of(0, 1).item() + 20 * SIZE


def test_put_with_signal():
    tensor, handle = joined(1000)
    pad = handle.get_signal_pad(RANK, (1,), torch.int64)
    if RANK == 0:
        torch.keel.sleep(0.05)
        ops.nvshmem_put_with_signal(tensor, pad, 1 << 40, 1)
    elif RANK == 1:
        ops.nvshmem_wait_for_signal(pad, 1 << 40, 0)
        assert_same([tensor, pad], [share_of(0, 1000), torch.tensor([1 << 40])])


def test_broadcast_and_all_to_all():
    (sent, _), (parts, _), (out, _) = joined(9), joined(SIZE, 5), joined(SIZE, 5)
    assert ops.nvshmem_broadcast(sent, 1, "0") is sent
    assert ops.nvshmem_all_to_all(parts, out, "0") is out
    assert_same([sent, out], [share_of(1, 9), torch.stack(shares(SIZE, 5))[:, RANK]])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("count", [2, 1003])
def test_all_reduce(dtype, count):
    tensor, _ = joined(count, dtype=dtype)
    total = sum(shares(count, dtype=dtype))
    assert_same(ops.one_shot_all_reduce(tensor, "sum", "0"), total)
    ops.two_shot_all_reduce_(tensor[1:], "sum", "0")
    assert_same(tensor, torch.cat([share_of(RANK, count, dtype=dtype)[:1], total[1:]]))


@pytest.mark.parametrize("order", [1, -1])
def test_a_subgroup_before_or_after_the_world(order):
    half, _ = dist.new_subgroups_by_enumeration([list(range(start, SIZE, 2)) for start in (0, 1)])
    tensor = symm_mem.empty(8, device="keel").copy_(mine(8))
    for group, members in [(half, shares(8)[RANK % 2 :: 2]), (dist.group.WORLD, shares(8))][::order]:
        assert symm_mem.rendezvous(tensor, group).world_size == len(members)
        assert_same(ops.one_shot_all_reduce(tensor, "sum", group.group_name), sum(members))


def test_threads_allocate_and_meet_at_once():
    groups = [dist.new_group() for _ in range(4)]
    device = torch.keel.current_device()

    def work(group):
        tensors = [symm_mem.empty(count, device=device) for count in range(1, 6)]
        return [symm_mem.rendezvous(tensor, group).buffer_size for tensor in tensors]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, groups)) == [[4, 8, 12, 16, 20]] * 4


def test_a_get_that_another_stream_does_not_wait_for_is_a_race():
    tensor, _ = joined(8)
    torch.keel.synchronize()
    with torch.keel.Stream():
        ops.nvshmem_get(tensor, RANK)
    tensor.sum()
    assert [report.first.op for report in torch.keel.sanitizer.reports()] == ["nvshmem_get"]
    torch.keel.sanitizer.clear()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        pytest.param(lambda tensor, handle: ops.nvshmem_put(tensor, SIZE), f"peer {SIZE} is out of range", id="peer"),
        (lambda tensor, handle: ops.nvshmem_get(tensor, -1), "peer -1 is out of range"),
        (lambda tensor, handle: ops.nvshmem_put(tensor[::2], 0), "must be contiguous"),
        (lambda tensor, handle: ops.nvshmem_put(blank(8), 0), "not symmetric"),
        (lambda tensor, handle: ops.nvshmem_put(symm_mem.empty(8, device="keel"), 0), "rendezvous"),
        (lambda tensor, handle: ops.nvshmem_wait_for_signal(tensor[1:], 1, 0), "multiple of 8"),
        (lambda tensor, handle: ops.one_shot_all_reduce(tensor, "max", "0"), "Only 'sum'"),
        (lambda tensor, handle: handle.barrier(channel=10**6), "channel 1000000 is out of range"),
        (lambda tensor, handle: handle.put_signal(SIZE), "out of range"),
        (lambda tensor, handle: symm_mem.rendezvous(tensor, "none"), "process group .*none"),
        (
            lambda tensor, handle: symm_mem.rendezvous(symm_mem.empty(1 + RANK, device="keel"), "0"),
            "rank 1 has 8 bytes",
        ),
        (
            lambda tensor, handle: symm_mem.rendezvous(symm_mem.empty(1, device="keel") if RANK else blank(1), "0"),
            "not symmetric",
        ),
    ],
)
def test_a_bad_call_raises_on_every_rank(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call(*joined(8))


def test_a_time_out_names_the_missing_ranks():
    _, handle = joined(8)
    if RANK == 0:
        handle.barrier(timeout_ms=100)
        with pytest.raises(RuntimeError, match=r"barrier .* (rank 1|ranks 1, 2 and 3) did not arrive within 100 ms"):
            torch.keel.synchronize()
    dist.barrier()
