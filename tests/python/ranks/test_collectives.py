import functools

import pytest
import torch
import torch.distributed as dist
from releases import all_gather_single, reduce_scatter_single
from support import assert_same, blocked
from torch.distributed import ReduceOp
from world import NEXT, PREVIOUS, RANK, SIZE, blank, mine, share_of, shares

pytestmark = [pytest.mark.usefixtures("job"), pytest.mark.across_machines]

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
ARITHMETIC = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
}
BITWISE = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}

# Nothing, one piece, and several pieces with an odd end.
counts = pytest.mark.parametrize("count", [0, 5, 300_007])
roots = pytest.mark.parametrize("root", [0, SIZE - 1], ids=["first", "last"])


def test_it_is_the_devices_default_backend():
    assert dist.get_backend_config() == "keel:keel"


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool], ids=str)
def test_every_reduction_in_every_type(dtype):
    for op, combine in (ARITHMETIC | ({} if dtype in FLOATS else BITWISE)).items():
        tensor = mine(1001, dtype=dtype)
        dist.all_reduce(tensor, op)
        assert_same(tensor, functools.reduce(combine, shares(1001, dtype=dtype)))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32, torch.complex64, torch.float8_e4m3fn], ids=str)
def test_the_average(dtype):
    tensor = mine(9, dtype=dtype)
    dist.all_reduce(tensor, ReduceOp.AVG)
    assert_same(tensor, (sum(shares(9)) / SIZE).to(dtype))


def test_a_sum_with_a_factor():
    for factor in (0.5, torch.tensor([0.5], device="keel")):
        tensor, part = mine(SIZE, 3), blank(3)
        reduce_scatter_single(part, tensor.view(-1), dist._make_nccl_premul_sum(factor))
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        assert_same([tensor, part], [sum(shares(SIZE, 3)) / 2, sum(shares(SIZE, 3))[RANK] / 2])


def test_nan_wins_and_integers_wrap():
    tensor = torch.tensor([torch.nan if RANK == 1 else 1.0], device="keel")
    dist.all_reduce(tensor, ReduceOp.MAX)
    assert tensor.isnan()
    tensor = torch.tensor([127], dtype=torch.int8, device="keel")
    dist.all_reduce(tensor)
    assert tensor.item() == torch.tensor(127 * SIZE).to(torch.int8)


@counts
def test_every_rank_gets_the_bits_of_a_sum_in_rank_order(count):
    parts = [torch.randn(count, generator=torch.Generator().manual_seed(rank)) for rank in range(SIZE)]
    tensor = parts[RANK].keel()
    dist.all_reduce(tensor)
    assert_same(tensor, functools.reduce(torch.add, parts))


@counts
@roots
def test_collectives_with_a_root(count, root):
    sent, total, part = mine(count), mine(count), blank(count)
    gathered = [blank(count) for _ in range(SIZE)] if root == RANK else None
    dist.broadcast(sent, root)
    dist.reduce(total, root)
    dist.gather(mine(count), gathered, root)
    dist.scatter(part, gathered, root)
    assert_same([sent, part], [share_of(root, count), share_of(RANK, count)])
    assert_same(total, sum(shares(count)) if root == RANK else share_of(RANK, count))
    assert_same(gathered or [], shares(count) if root == RANK else [])


@counts
def test_all_gather(count):
    listed, whole, in_place = [blank(count) for _ in range(SIZE)], blank(SIZE * count), blank(SIZE, count)
    dist.all_gather(listed, mine(count))
    all_gather_single(whole, mine(count))
    all_gather_single(in_place.view(-1), in_place[RANK].copy_(mine(count)))
    assert_same([listed, whole, in_place], [shares(count), torch.cat(shares(count)), torch.stack(shares(count))])


@counts
def test_reduce_scatter(count):
    parts, in_place = [blank(count), blank(count)], mine(SIZE, count)
    dist.reduce_scatter(parts[0], list(mine(SIZE, count)))
    reduce_scatter_single(parts[1], mine(SIZE, count).view(-1))
    reduce_scatter_single(in_place[RANK], in_place.view(-1))
    assert_same([*parts, in_place[RANK]], [sum(shares(SIZE, count))[RANK]] * 3)


@counts
def test_all_to_all(count):
    listed, whole = blank(SIZE, count), blank(SIZE, count)
    dist.all_to_all(list(listed), list(mine(SIZE, count)))
    dist.all_to_all_single(whole, mine(SIZE, count))
    assert_same([listed, whole], [torch.stack(shares(SIZE, count))[:, RANK]] * 2)


def test_uneven_shares():
    def rows(sender, receiver):
        return sender * receiver * 40_000 + receiver

    sent, received = [rows(RANK, rank) for rank in range(SIZE)], [rows(rank, RANK) for rank in range(SIZE)]
    out = blank(sum(received), 2)
    dist.all_to_all_single(out, blank(sum(sent), 2) + RANK, received, sent)
    assert_same(out, torch.cat([torch.full((count, 2), float(rank)) for rank, count in enumerate(received)]))
    gathered = [blank(rank) for rank in range(SIZE)]
    dist.all_gather(gathered, mine(RANK))
    assert_same(gathered, [share_of(rank, rank) for rank in range(SIZE)])


@pytest.mark.parametrize("device", [None, torch.device("keel")])
def test_coalesced_forms(device):
    totals, wholes, parts = [mine(3), mine(4)], [blank(SIZE * 3), blank(SIZE * 4)], [blank(3), blank(4)]
    sources = [mine(3), mine(4)]
    for call in (
        lambda index: dist.all_reduce(totals[index]),
        lambda index: all_gather_single(wholes[index], sources[index]),
        lambda index: reduce_scatter_single(parts[index], wholes[index]),
    ):
        with dist._coalescing_manager(device=device, async_ops=True) as manager:
            call(0)
            call(1)
        manager.wait()
    assert_same(totals, [sum(shares(3)), sum(shares(4))])
    assert_same(parts, [share_of(RANK, 3) * SIZE, share_of(RANK, 4) * SIZE])


@pytest.mark.parametrize("async_op", [False, True])
def test_tensors_need_not_be_contiguous(async_op):
    tensor = mine(6, 4)
    if work := dist.all_reduce(tensor[:, 1], async_op=async_op):
        work.wait()
    expected = share_of(RANK, 6, 4)
    expected[:, 1] = sum(shares(6, 4))[:, 1]
    assert_same(tensor, expected)


@counts
def test_a_ring_of_sends_and_receives_in_either_order(count):
    for order in (1, -1):
        received = blank(count)
        operations = [dist.P2POp(dist.isend, mine(count), NEXT), dist.P2POp(dist.irecv, received, PREVIOUS)]
        for work in dist.batch_isend_irecv(operations[::order]):
            work.wait()
        assert_same(received, share_of(PREVIOUS, count))


def test_objects():
    gathered, sent = [None] * SIZE, [f"from {RANK}"]
    dist.all_gather_object(gathered, {"rank": RANK})
    assert gathered == [{"rank": rank} for rank in range(SIZE)]
    if RANK < 2:
        (dist.recv_object_list if RANK else dist.send_object_list)(sent, 1 - RANK)
        assert sent == ["from 0"]


def test_nothing_but_a_barrier_makes_the_host_wait():
    first, second = mine(4), mine(4)
    with blocked():
        dist.all_reduce(first)
        work = dist.all_reduce(second, async_op=True)
        work.wait()
        assert not work.is_completed()
    dist.barrier()
    assert work.is_completed()
    assert_same([first, second], [sum(shares(4))] * 2)


def test_collectives_keep_their_order_across_streams():
    first, second, side = mine(4), mine(5), torch.keel.Stream()
    side.wait_stream(torch.keel.current_stream())
    with blocked(side if RANK else None):
        dist.all_reduce(first)
        with side:
            dist.all_reduce(second)
    side.synchronize()
    assert_same([first, second], [sum(shares(4)), sum(shares(5))])


def test_a_future_carries_the_result_and_the_order():
    future = dist.all_reduce(mine(4), async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    assert_same(future.wait(), 2 * sum(shares(4)))


def test_an_input_outlives_a_work_that_is_dropped():
    whole = blank(SIZE * 4)
    all_gather_single(whole, mine(4), async_op=True)
    blank(4)
    torch.keel.synchronize()
    assert_same(whole, torch.cat(shares(4)))


def test_using_a_result_before_waiting_is_a_race():
    tensor = mine(4)
    work = dist.all_reduce(tensor, async_op=True)
    tensor.sum()
    work.wait()
    (report,) = torch.keel.sanitizer.reports()
    assert (report.first.op, report.second.op) == ("all_reduce", "aten::sum")
    assert "work.wait()" in report.fix
    torch.keel.sanitizer.clear()


def test_subgroups():
    group, _ = dist.new_subgroups_by_enumeration([list(range(start, SIZE, 2)) for start in (0, 1)])
    tensor = mine(4)
    dist.all_reduce(tensor, group=group)
    assert_same(tensor, sum(shares(4)[RANK % 2 :: 2]))
    dist.destroy_process_group(group)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dist.all_reduce(mine(2), ReduceOp.BAND), "Cannot use ReduceOp.BAND with Float"),
        pytest.param(lambda: dist.broadcast(mine(2), group_src=SIZE), f"Rank {SIZE} is out of range", id="no rank"),
        (lambda: all_gather_single(blank(1), mine(2)), "2 elements for each"),
        (lambda: dist.all_gather([blank(2)], mine(2)), "a tensor for each"),
        (lambda: dist.all_gather([torch.ones(2)] * SIZE, mine(2)), "one is on cpu"),
        (lambda: dist.all_to_all_single(blank(SIZE + 1), mine(SIZE + 1)), "does not divide"),
    ],
)
def test_a_bad_call_raises_and_leaves_the_group_working(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()
    dist.barrier()
