import os

import pytest
from launcher import run_code


def test_a_killed_rank_is_named_and_leaves_nothing_behind(tmp_path):
    code = """
    init(seconds=1000)
    handle = symm_mem.rendezvous(symm_mem.empty(8, device="keel"), "0")
    pair = dist.new_group([0, 2])
    tensor = torch.ones(1 << 22, device="keel")
    if rank == 2:
        if os.fork() == 0:  # As a DataLoader's worker would, it outlives the rank.
            time.sleep(20)
            os._exit(0)
        for _ in range(1000):
            dist.all_reduce(tensor)
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    start = time.monotonic()
    with pytest.raises(dist.DistBackendError, match="all_reduce failed: rank 2 has exited or been killed"):
        while True:
            dist.all_reduce(tensor)
            torch.keel.synchronize()
    for call in [handle.barrier] + [lambda: dist.recv(tensor, 2, pair)] * (rank == 0):
        with pytest.raises(RuntimeError, match="rank 2 has exited or been killed"):
            call()
            torch.keel.synchronize()
    assert time.monotonic() - start < 19, "the child hid the death"
    """
    before = set(os.listdir("/dev/shm"))
    run_code(code, 3, statuses=[0, 0, -9], TMPDIR=str(tmp_path))
    assert not list(tmp_path.iterdir())
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "keel" in name]


def test_a_rank_that_never_arrives_is_named_at_the_time_out(tmp_path):
    code = f"""
    init()
    short = {{"timeout": datetime.timedelta(seconds=2)}}
    late = dist.new_group(**short)
    if rank != 1:
        with pytest.raises(dist.DistBackendError, match="barrier failed: rank 1 did not arrive within 2000 ms"):
            dist.barrier(late)
        with pytest.raises(dist.DistBackendError, match="process group failed: rank 1 did not arrive"):
            dist.new_group(**short)
        open({str(tmp_path)!r} + f"/{{rank}}", "w").close()
    while len(os.listdir({str(tmp_path)!r})) < 2:  # A wait in a barrier would be a deadlock.
        time.sleep(0.05)
    dist.barrier()
    """
    run_code(code, 3)


def test_mismatched_calls_raise_on_both_ranks():
    run_code(
        """
        init()
        x = torch.ones(4, device="keel")
        for calls, message in [
            ((lambda g: dist.all_reduce(x, group=g), lambda g: dist.broadcast(x, 0, g)), "called broadcast"),
            ((lambda g: dist.all_reduce(x, group=g), lambda g: dist.all_reduce(x[:3], group=g)), "3 Float, SUM"),
            ((lambda g: dist.all_reduce(x, group=g), lambda g: dist.all_reduce(x.int(), group=g)), "4 Int, SUM"),
            ((lambda g: dist.broadcast(x, 0, g), lambda g: dist.broadcast(x, 1, g)), "from 1"),
            ((lambda g: dist.send(x, 1, g), lambda g: dist.recv(x[:3], 0, g)), "16 bytes where rank 1 expected 12"),
        ]:
            group = dist.new_group()
            with pytest.raises(dist.DistBackendError, match=f"mismatched .*{message}"):
                calls[rank](group)
                torch.keel.synchronize()
                dist.barrier(group)
        """,
        2,
    )


def test_a_rank_finishes_its_part_before_it_exits_but_not_after_an_exception():
    outputs = run_code(
        """
        init()
        pair = dist.new_group([0, 1])
        x = torch.full((1 << 20,), float(rank), device="keel")
        if rank == 0:
            torch.keel.sleep(0.5)
            dist.broadcast(x.add_(7), 0, pair)
        elif rank == 1:
            dist.broadcast(x, 0, pair)
            assert x.eq(7).all()
        else:
            dist.all_reduce(x)
            raise KeyError
        """,
        3,
        statuses=[0, 0, 1],
    )
    assert outputs[:2] == ["", ""]


def test_a_rank_that_dies_of_an_error_ends_before_the_others_fail(tmp_path):
    code = f"""
    last_words = {str(tmp_path / "last words")!r}
    init()
    dist.barrier()
    if rank == 1:
        dist.destroy_process_group()
        time.sleep(0.1)
        open(last_words, "w").close()
        raise KeyError
    with pytest.raises(dist.DistBackendError, match="rank 1 has left"):
        dist.barrier()
    assert os.path.exists(last_words)
    """
    run_code(code, 2, statuses=[0, 1])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_users_process_cannot_attach():
    run_code(
        """
        init()
        store = os.environ["STORE"].removeprefix("file://")
        for path in (os.path.dirname(store), store):
            os.chmod(path, 0o777)
        tensor, pids = symm_mem.empty(8, device="keel"), [None] * 2
        dist.all_gather_object(pids, os.getpid())
        if rank == 1:
            os.setuid(65534)
            with pytest.raises(PermissionError):
                os.listdir(f"/proc/{pids[0]}/fd")
        with pytest.raises(RuntimeError, match="different users"):
            symm_mem.rendezvous(tensor, "0")
        """,
        2,
    )


@pytest.mark.parametrize(
    ("wait", "cleanup"),
    [
        ("torch.keel.synchronize()", "except KeyboardInterrupt: pass\ndist.destroy_process_group()"),
        ("time.sleep(300)", "except KeyboardInterrupt: dist.destroy_process_group()"),
        ("torch.keel.synchronize()", "except KeyboardInterrupt: pass"),
    ],
    ids=["after", "during", "at exit"],
)
def test_one_ctrl_c_is_enough_to_leave_a_collective_that_is_stuck(wait, cleanup, tmp_path):
    code = f"""
import threading
init(seconds=1000)
if rank == 1:
    deadline = time.monotonic() + 60
    while not os.path.exists({str(tmp_path / "left")!r}):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    sys.exit()
x = torch.ones(4, device="keel")
torch.keel.sleep({0 if "destroy" not in cleanup else 0.1})
dist.all_reduce(x)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try: {wait}
{cleanup}
torch_keel._C.leave_ranks(True)
open({str(tmp_path / "left")!r}, "w").close()
"""
    run_code(code, 2)
