"""Every group here has a time-out of an hour."""

import itertools
import os
import re
import sched
import signal
import threading
import time

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from forks import Job, on_ranks

# Well past the time that a report takes.
SLOW_SECONDS = 2


def ones(count=1):
    return torch.ones(count, device="keel")


def joined():
    tensor = symm_mem.empty(4, dtype=torch.int64, device="keel").zero_()
    handle = symm_mem.rendezvous(tensor, dist.group.WORLD)
    handle.barrier()
    return tensor, handle


def report_on(hang, size=2):
    """The one report that is printed. Each rank must raise."""

    def run(rank):
        with pytest.raises(RuntimeError, match="deadlock"):  # noqa: PT012
            kept = hang(rank)  # noqa: F841
            torch.keel.synchronize()

    job = Job(run, size, backend="keel")
    job.results()
    (report,) = re.findall(r"^keel: deadlock.*(?:\n  .*)*", job.log, re.M)
    return report


def test_the_report_has_the_cycle_and_each_ranks_call_group_and_line():
    def hang(rank):
        pairs = [dist.new_group([first, (first + 1) % 3]) for first in range(3)]
        dist.all_reduce(ones(), group=pairs[rank]) if rank < 3 else dist.barrier()

    lines = report_on(hang, 4).splitlines()
    assert lines[0] == "keel: deadlock: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0"
    assert lines[3] == "  rank 1  all_reduce on group '2' (ranks 1 and 2) waits for rank 2"
    assert re.fullmatch(r" +\S*test_deadlocks.py:\d+  dist.all_reduce\(ones\(\), group=pairs.*", lines[4])
    assert lines[7] == "  rank 3  barrier on group '0' (ranks 0, 1, 2 and 3) waits for ranks 0, 1 and 2"


def both_send_much(rank):
    dist.send(ones(1 << 20), 1 - rank)
    dist.recv(ones(1 << 20), 1 - rank)


def both_wait_for_a_signal(rank):
    tensor, handle = joined()
    handle.wait_signal(1 - rank)
    handle.put_signal(1 - rank)
    return tensor


def a_word_is_never_set(rank):
    tensor, _ = joined()
    torch.ops.symm_mem.nvshmem_wait_for_signal(tensor, 1, 1 - rank)
    return tensor


def two_kinds_of_barrier(rank):
    tensor, handle = joined()
    handle.barrier() if rank else dist.barrier()
    return tensor


def a_rendezvous_and_a_collective(rank):
    joined() if rank else dist.all_reduce(ones())


def only_one_makes_a_group(rank):
    dist.new_group() if rank else dist.recv(ones(), 1)


def a_barrier_on_the_host(rank):
    on_host = dist.new_group(backend="gloo")
    dist.barrier(on_host)
    dist.barrier(on_host) if rank else dist.barrier()


def in_backward(rank):
    x = ones().requires_grad_()

    @x.register_hook
    def receive(grad):
        dist.recv(grad.clone(), 1 - rank)
        grad.item()

    x.sum().backward()


def while_polling(rank):
    groups = [dist.new_group(), dist.new_group()]
    for group in groups[:: 1 if rank else -1]:
        dist.all_reduce(ones(), group=group)
    while not torch.keel.current_stream().query():
        time.sleep(0.01)


def beside_a_librarys_thread(rank):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    dist.recv(ones(), 1 - rank)


@pytest.mark.parametrize(
    ("hang", "call"),
    [
        (both_send_much, "send"),
        (both_wait_for_a_signal, "wait_signal"),
        (a_word_is_never_set, "nvshmem_wait_for_signal"),
        (two_kinds_of_barrier, "barrier"),
        (a_rendezvous_and_a_collective, "rendezvous"),
        (only_one_makes_a_group, "new_group"),
        (a_barrier_on_the_host, "Gloo's barrier"),
        (in_backward, "recv"),
        (while_polling, "all_reduce"),
        (beside_a_librarys_thread, "recv"),
    ],
)
def test_a_deadlock_is_reported(hang, call):
    report = report_on(hang)
    assert f"  rank 1  {call} on group" in report
    assert report.count("test_deadlocks.py:") == 2


@pytest.mark.parametrize("wait", [dist.barrier, dist.new_group])
def test_so_is_a_wait_for_a_rank_that_has_left(wait):
    def run(rank):
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="deadlock: rank 0 waits for rank 1, which has left"):
                wait()

    Job(run, 2, backend="keel").results()


def sleeps(send):
    time.sleep(SLOW_SECONDS)
    send()


def computes(send):
    torch.keel.sleep(SLOW_SECONDS)
    send()


def sends_from_a_thread(send):
    threading.Thread(target=sleeps, args=[send]).start()


def is_stopped(send):
    if os.fork() == 0:
        time.sleep(SLOW_SECONDS)
        os.kill(os.getppid(), signal.SIGCONT)
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.9)
    os.kill(os.getpid(), signal.SIGSTOP)
    send()


@pytest.mark.parametrize("be_slow", [sleeps, computes, sends_from_a_thread, is_stopped])
def test_a_slow_rank_is_not_reported_though_each_waits_for_the_other(be_slow):
    def run(rank):
        message = ones()
        if rank == 0:
            dist.recv(message, 1)
            dist.send(message.add_(1), 1)
        else:
            work, sent = dist.irecv(message, 0), ones()
            torch.keel.current_stream().synchronize()
            side = torch.keel.Stream()

            def send():
                with torch.keel.stream(side):
                    dist.isend(sent, 0)

            with side:
                be_slow(send)
            work.wait()
        return message.item()

    job = Job(run, 2, backend="keel")
    assert job.results() == [2, 2]
    assert "keel:" not in job.log


@on_ranks(3, backend="cpu:gloo,keel:keel")
def test_a_rank_that_has_done_its_part_on_the_host_is_not_waited_for(rank):
    time.sleep(SLOW_SECONDS * (rank == 2))
    work = dist.all_reduce(torch.ones(1), async_op=rank == 1)
    if rank < 2:
        dist.recv(ones(), 0) if rank else dist.send(ones(), 1)
    torch.keel.synchronize()
    if work:
        work.wait()
    dist.barrier()


@on_ranks(3, backend="keel")
def test_a_word_may_be_set_by_a_rank_that_was_not_named(rank):
    tensor, handle = joined()
    if rank == 0:
        torch.ops.symm_mem.nvshmem_wait_for_signal(tensor, 1, 1)
    elif rank == 2:
        time.sleep(SLOW_SECONDS)
        handle.get_buffer(0, (1,), torch.int64).fill_(1)
    dist.barrier()


def test_a_wait_of_keels_own_is_not_blamed_on_the_program():
    def run(rank):
        there, back = dist.new_group(), dist.new_group()
        sparse, side = torch.eye(2, device="keel").to_sparse(), torch.keel.Stream()
        with pytest.raises(RuntimeError, match="which a chip need not do"):  # noqa: PT012
            dist.all_reduce(ones(), group=back if rank else there)
            sparse * 2
            with side:
                dist.all_reduce(ones(), group=there if rank else back)

    job = Job(run, 2, backend="keel")
    job.results()
    assert "keel: unsupported: Keel has to wait" in job.log
    assert "keel: deadlock" not in job.log


def test_a_scheduled_call_may_still_free_the_ranks():
    def run(rank):
        first, second, sums = dist.new_group(), dist.new_group(), []

        def meet(group):
            with torch.keel.Stream():
                dist.all_reduce(value := ones(), group=group)
                sums.append(value.item())

        scheduler = sched.scheduler()
        scheduler.enter(SLOW_SECONDS * rank, 0, meet, [first])
        thread = threading.Thread(target=scheduler.run)
        thread.start()
        if rank == 0:
            thread.join()
        meet(second)
        thread.join()
        assert sums == [2, 2]

    Job(run, 2, backend="keel").results()


def test_a_rank_is_not_judged_by_what_it_said_before_it_queued_its_part():
    """The ranks take turns at being late, since only one of them judges. The delays put their looks out of step."""

    def run(rank):
        first, second = dist.new_group(), dist.new_group()

        def meet(group, seconds_of_work=0):
            with torch.keel.Stream():
                torch.keel.sleep(seconds_of_work)
                dist.all_reduce(value := ones(), group=group)
                assert value.item() == 2

        meet(first), meet(second)
        for delay, late in itertools.product([1.1, 1.12, 1.14], range(2)):
            if rank == late:
                timer = threading.Timer(delay, meet, [first, 0.2])
                timer.start()
                meet(second)
                timer.join()
            else:
                time.sleep(0.03)
                meet(first), meet(second)

    job = Job(run, 2, backend="keel")
    job.results()
    assert "keel: deadlock" not in job.log
