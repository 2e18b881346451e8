from pathlib import Path

import pytest
import torch
from releases import HAS_PINNED_LIMITS
from support import run_forked, run_python

BUCKETED = "policy:cuda"
ASCEND_EXPANDABLE = "policy:ascend,pin_memory_expandable_segments:True"

PRELUDE = f"""
import sys, torch, torch_keel
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from releases import COUNTS_PINNED_FREES
from support import blocked
keel, K, M = torch.keel, 1 << 10, 1 << 20
def pin(size):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)
"""


def run_with(conf, code):
    return run_forked(code, prelude=PRELUDE, KEEL_ALLOC_CONF=conf)


def test_bucketed_statistics_step_by_step():
    run_with(
        BUCKETED,
        """
        def without_frees(cell, total):
            allocated = int(cell.split("/")[2])
            return f"{allocated or total}/{allocated or total}/{allocated}/0"

        def expect(*cells):
            if not COUNTS_PINNED_FREES:
                cells = (*cells[:2], without_frees(cells[2], 3), without_frees(cells[3], 256), cells[4])
            now = keel.host_memory_stats_as_nested_dict()
            names = ("allocations", 1), ("allocated_bytes", K), ("active_requests", 1), ("active_bytes", K)
            fields = "current", "peak", "allocated", "freed"
            found = ["/".join(str(now[name][field] // unit) for field in fields) for name, unit in names]
            found.append(f"{now['num_host_alloc']}/{now['num_host_free']}")
            assert found == list(cells), found
            assert f"{now['host_alloc_time']['count']}/{now['host_free_time']['count']}" == cells[-1]

        a = pin(40 * K); expect("1/1/1/0", "64/64/64/0", "1/1/1/0", "64/64/64/0", "1/0")
        del a;           expect("1/1/1/0", "64/64/64/0", "0/1/1/1", "0/64/64/64", "1/0")
        a = pin(40 * K); expect("1/1/1/0", "64/64/64/0", "1/1/2/1", "64/64/128/64", "1/0")
        b = pin(80 * K); expect("2/2/2/0", "192/192/192/0", "2/2/3/1", "192/192/256/64", "2/0")
        del a;           expect("2/2/2/0", "192/192/192/0", "1/2/3/2", "128/192/256/128", "2/0")
        del b;           expect("2/2/2/0", "192/192/192/0", "0/2/3/3", "0/192/256/256", "2/0")
        keel.host_empty_cache()
        expect("0/2/2/2", "0/192/192/192", "0/2/3/3", "0/192/256/256", "2/2")
        keel.reset_peak_host_memory_stats(), keel.reset_accumulated_host_memory_stats()
        expect("0/0/0/0", "0/0/0/0", "0/0/0/0", "0/0/0/0", "0/0")
        """,
    )


def test_ascends_expandable_statistics_step_by_step():
    run_with(
        ASCEND_EXPANDABLE,
        """
        def expect(live, owned, field="current"):
            stats = keel.host_memory_stats()
            assert (stats[f"active_bytes.{field}"], stats[f"allocated_bytes.{field}"]) == (live, owned), stats
        empty = keel.host_empty_cache

        a = pin(64 * M);                          expect(64 * M + 512, 80 * M)
        del a;                                    expect(0, 80 * M)
        a = pin(4 * M), pin(8 * M), pin(16 * M);  expect(28 * M + 1536, 80 * M)
        del a; empty();                           expect(0, 0)

        a = pin(40 * M), pin(40 * M);             expect(80 * M + 1024, 100 * M)
        del a;                                    expect(0, 100 * M)
        a = pin(64 * M).pin_memory();             expect(64 * M + 512, 100 * M)
        empty();                                  expect(64 * M + 512, 80 * M)
        del a; empty();                           expect(0, 0)

        source = torch.ones(64 * M, dtype=torch.uint8, device="keel")
        with blocked():
            pin(64 * M).copy_(source, non_blocking=True)
            empty();                              expect(64 * M + 512, 80 * M)
        keel.synchronize(); empty();              expect(0, 0)

        first, second = keel.Stream(), keel.Stream()
        for i in range(1, 5):
            x = torch.ones(100, 100, 10 * i, device="keel")
            first.wait_stream(keel.current_stream())
            with first:
                y = x + 10
                made = first.record_event()
                a = y.to("cpu", non_blocking=True)
            with second:
                second.wait_event(made)
                b = (2 * y).to("cpu", non_blocking=True)
            keel.synchronize()
            assert a.eq(11).all() and b.eq(22).all()
        del a, b; empty();                        expect(0, 0)
        expect(80 * M + 1024, 100 * M, "peak")
        """,
    )


def test_the_default_mode_holds_what_was_asked_and_counts_truly():
    run_with(
        "",
        """
        pin(100 * M)
        a = pin(520 * M)
        stats = keel.host_memory_stats()
        assert stats["allocated_bytes.current"] == stats["active_bytes.peak"] == 520 * M
        assert [stats[f"active_requests.{field}"] for field in ("current", "peak", "freed")] == [1, 1, 1]
        assert stats["allocations.current"] == stats["num_host_alloc"] - stats["num_host_free"] == 260
        assert stats["host_alloc_time.count"] == 2
        del a
        keel.host_empty_cache(), keel.reset_peak_host_memory_stats(), keel.reset_accumulated_host_memory_stats()
        assert not any(keel.host_memory_stats().values())
        """,
    )


def test_the_keys_are_cudas():
    timers = {"host_alloc_time", "host_free_time", "num_host_alloc", "num_host_free"}
    now = set(torch.keel.host_memory_stats_as_nested_dict())
    assert now - timers == {"allocations", "allocated_bytes", "active_requests", "active_bytes"}


def test_the_reserve_segment():
    run_with(
        f"{BUCKETED},pinned_reserve_segment_size_mb:1",
        """
        a, b = pin(100), pin(100)
        assert b.data_ptr() - a.data_ptr() == 4096 and b.is_pinned()
        del a, b
        keel.host_empty_cache()
        assert keel.host_memory_stats()["allocated_bytes.current"] == 0
        """,
    )


def test_bucketed_limits():
    conf = f"{BUCKETED},pinned_max_round_threshold_mb:4,pinned_max_cached_size_mb:20,pinned_reserve_segment_size_mb:1"
    if not HAS_PINNED_LIMITS:
        refusal = run_forked("pin(100)", prelude=PRELUDE, status=1, KEEL_ALLOC_CONF=conf).stderr
        assert "Unsupported: The pinned allocator of PyTorch" in refusal
        return
    run_with(
        conf,
        """
        def owned():
            return keel.host_memory_stats()["allocated_bytes.current"]
        pin(21 * M)
        assert owned() == 0
        pin(9 * M)
        pin(15 * M).fill_(1)  # Of the same bucket, but too large for the cached block.
        assert owned() == 24 * M
        """,
    )


def test_the_background_thread_reclaims_and_lets_the_process_exit():
    run_with(
        f"{BUCKETED},pinned_use_background_threads:True",
        """
        import time
        with blocked():
            pin(1000).to("keel", non_blocking=True)
        deadline = time.monotonic() + 20
        while keel.host_memory_stats()["active_bytes.current" if COUNTS_PINNED_FREES else "active_requests.current"]:
            assert time.monotonic() < deadline
        kept = pin(1000)
        keel.sleep(100)
        kept.to("keel", non_blocking=True)
        """,
    )


@pytest.mark.parametrize("conf", ["", BUCKETED])
def test_an_ordinary_user_with_a_small_lock_limit_can_pin_and_is_told(conf):
    code = """
import os, resource, torch, torch_keel, keel._cli.info
resource.setrlimit(resource.RLIMIT_MEMLOCK, (min(8 << 20, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]),) * 2)
if os.getuid() == 0:
    os.setuid(65534)
x = torch.ones(32 << 20, dtype=torch.uint8, pin_memory=True)
assert x.is_pinned() and x.to("keel", non_blocking=True).sum().item() == 32 << 20
print(keel._cli.info._describe_locking(torch_keel._C.lock_limit()))
"""
    assert "pages are not locked beyond" in run_python(code, prelude="", KEEL_ALLOC_CONF=conf).stdout
