"""Races between ranks. test_generated.py covers puts, gets, signals and the common collectives."""

import time

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from forks import Job
from releases import HAS_SYMMETRIC_SIGNALS, needs_symmetric_get

ops = torch.ops.symm_mem


def reports_of(body, backend="cpu:gloo,cuda:nccl"):
    """`body` gets the rank, its buffer, the other's and the handle."""

    def run(rank):
        mine = symm_mem.empty(4, 4, device="cuda").zero_()
        handle = symm_mem.rendezvous(mine, dist.group.WORLD)
        dist.all_reduce(torch.zeros(1, device="cuda"))
        body(rank, mine, handle.get_buffer(1 - rank, (4, 4), mine.dtype), handle)
        handle.barrier(channel=7)
        torch.cuda.synchronize()
        return [str(report) for report in torch.keel.sanitizer.reports()]

    return [report for reports in Job(run, 2, backend=backend).results() for report in reports]


@pytest.mark.parametrize("late", [0, 1])
def test_a_report_names_both_ranks_and_lines_whichever_is_late(late):
    def body(rank, mine, theirs, handle):
        time.sleep(0.1 * (rank == late))
        if rank == 0:
            mine.add_(1)
        else:
            theirs.cpu()

    (report,) = reports_of(body)
    assert report.startswith("keel: race between ranks")
    for part in ("write   aten::add_ on rank 0", "mine.add_(1)", "on rank 1", "theirs.cpu()", "handle.barrier()"):
        assert part in report
    assert "64 bytes of symmetric memory on rank 0" in report


def write_then(order):
    def body(rank, mine, theirs, handle):
        if rank == 0:
            mine.fill_(1)
        order(rank, handle)
        if rank == 1:
            theirs.sum()

    return body


def on_the_host(meet, *, synchronise=True):
    def order(rank, handle):
        if synchronise:
            torch.cuda.synchronize()
        meet(rank)

    return write_then(order)


def poll_the_pad(rank, handle):
    if rank == 0:
        handle.get_signal_pad(1, (1,), torch.int32).fill_(1)
    while rank == 1 and not handle.get_signal_pad(1, (1,), torch.int32).item():
        pass


def signal_with_words(laps):
    def body(rank, mine, theirs, handle):
        flag = handle.get_signal_pad(rank, (1,), torch.int64)
        for row, value in enumerate(laps):
            if rank == 0:
                ops.nvshmem_put_with_signal(mine[row], flag, value, 1)
            else:
                time.sleep(0.05)
                if value == laps[-1]:
                    ops.nvshmem_wait_for_signal(flag, value, 0)
                    mine[: row + 1].sum()

    return body


def on_a_side_stream(rank, handle):
    with torch.cuda.stream(torch.cuda.Stream()):
        handle.barrier()


def in_a_graph(with_second_barrier):
    def body(rank, mine, theirs, handle):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            mine.fill_(1)
            handle.barrier()
            theirs.sum()
            if with_second_barrier:
                handle.barrier()
        for _ in range(3):
            graph.replay()

    return body


def reduce_then_read(reduce):
    def body(rank, mine, theirs, handle):
        theirs.sum()
        reduce(mine)
        theirs.sum()

    return body


def put_with_the_module(rank, mine, theirs, handle):
    if rank == 0:
        symm_mem.put_signal(torch.ones(6, device="cuda"), handle, 1)
    else:
        symm_mem.wait_signal(handle, 0)
        assert mine.flatten().tolist() == [1] * 6 + [0] * 10


ORDERED = {
    "other columns": lambda rank, mine, theirs, handle: (theirs if rank else mine)[:, rank::2].fill_(1),
    "Gloo's barrier": on_the_host(lambda rank: dist.barrier(dist.new_group(backend="gloo"))),
    "Gloo's all-reduce": on_the_host(lambda rank: dist.all_reduce(torch.zeros(1), async_op=True).wait()),
    "Gloo's send": on_the_host(lambda rank: (dist.recv if rank else dist.send)(torch.zeros(1), 1 - rank)),
    "a rendezvous": on_the_host(lambda rank: symm_mem.rendezvous(symm_mem.empty(1, device="cuda"), "0")),
    "a pad that is polled": write_then(poll_the_pad),
    "new words": signal_with_words([1, 2]),
    "a graph": in_a_graph(with_second_barrier=True),
    "a fused all-reduce": reduce_then_read(lambda mine: ops.two_shot_all_reduce_(mine, "sum", "0")),
    **({"the module's signals": put_with_the_module} if HAS_SYMMETRIC_SIGNALS else {}),
}
RACY = {
    "the same columns": lambda rank, mine, theirs, handle: (theirs if rank else mine)[:, ::2].fill_(1),
    "no synchronisation": on_the_host(lambda rank: dist.all_reduce(torch.zeros(1)), synchronise=False),
    "a barrier on another stream": write_then(on_a_side_stream),
    "a word that has that value already": signal_with_words([1, 1]),
    "a graph": in_a_graph(with_second_barrier=False),
    "a collective's result": reduce_then_read(dist.all_reduce),
}


@pytest.mark.parametrize("name", ORDERED)
def test_ordered(name):
    assert reports_of(ORDERED[name]) == []


@pytest.mark.parametrize("name", RACY)
def test_racy(name):
    assert {report.partition(": nothing")[0] for report in reports_of(RACY[name])} == {"keel: race between ranks"}


def test_two_streams_of_one_rank_race_on_the_others_buffer():
    def body(rank, mine, theirs, handle):
        if rank == 0:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                theirs.fill_(1)
            theirs.sum()

    (report,) = reports_of(body)
    assert "wait_stream" in report


@pytest.mark.parametrize("first", ["collective", "other"])
def test_the_fix_never_names_a_groups_stream(first):
    def body(rank, mine, theirs, handle):
        tensor = torch.ones(4, device="cuda")
        torch.cuda.synchronize()
        if first == "other":
            with torch.cuda.stream(torch.cuda.Stream()):
                tensor.neg_()
        dist.all_reduce(tensor, async_op=True)
        if first == "collective":
            tensor.neg_()

    fix = reports_of(body)[0].partition("  fix")[2]
    assert "process group" not in fix
    assert ("work.wait()" if first == "collective" else "current when all_reduce is called") in fix


@needs_symmetric_get
def test_the_modules_get():
    def body(rank, mine, theirs, handle):
        mine.fill_(rank + 1)
        handle.barrier()
        out = torch.zeros(3, device="cuda")
        symm_mem.get(out, handle, peer=1 - rank, offset=2)
        assert out.tolist() == [2 - rank] * 3

    assert reports_of(body) == []


@pytest.mark.parametrize("is_put", [True, False])
def test_a_view_goes_to_the_start_of_the_peers_buffer_and_is_reported(is_put):
    def body(rank, mine, theirs, handle):
        mine.copy_(torch.arange(16.0).view(4, 4) + 100 * rank)
        handle.barrier()
        if rank == 0:
            (ops.nvshmem_put if is_put else ops.nvshmem_get)(mine[2], 1)
        handle.barrier()
        if rank == is_put:
            assert mine[:, 0].tolist() == ([8, 104, 108, 112] if is_put else [0, 4, 100, 12])

    (report,) = reports_of(body)
    assert "the view starts at byte 32 of its buffer, and bytes 0 to 15 of rank 1's buffer are" in report


def test_a_signal_lies_in_the_pad_until_it_is_taken():
    def body(rank, mine, theirs, handle):
        if rank == 0:
            handle.put_signal(1, channel=1)
        dist.all_reduce(torch.zeros(1, device="cuda"))
        if rank == 1:
            pad = handle.get_signal_pad(1, (4,), torch.int32)
            assert pad.tolist() == [0, 0, 1, 0]
            handle.wait_signal(0, channel=1)
            assert pad.tolist() == [0] * 4

    assert not reports_of(body)


def test_a_barrier_that_meets_the_programs_flag_in_the_pad_is_reported():
    def body(rank, mine, theirs, handle):
        pad = handle.get_signal_pad(rank, (2,), torch.int32)
        if rank == 1:
            pad[0] = 5
        dist.all_reduce(torch.zeros(1, device="cuda"))
        if rank == 1:
            time.sleep(0.5)
            pad.zero_()
        else:
            handle.put_signal(1)

    assert any("bytes 0 to 3 of rank 1's signal pad hold 5" in report for report in reports_of(body))
