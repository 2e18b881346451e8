"""What the sanitizer finds in kernels, and the right kernels in which it must find nothing."""

import linecache
import re

import pytest
import torch
import triton
import triton.language as tl
from support import blocked, run_forked


def taken():
    torch.cuda.synchronize()
    reports = torch.keel.sanitizer.reports()
    torch.keel.sanitizer.clear()
    return reports


def kinds():
    return [report.kind for report in taken()]


def source_of(place):
    return linecache.getline(*place).strip()


def zeros(*shape, **options):
    return torch.zeros(shape, device="cuda", **options)


@triton.jit
def fill(target, start, stride, COUNT: tl.constexpr):
    tl.store(target + start + tl.arange(0, COUNT) * stride, 1.0)


def test_an_overrun_into_another_argument_names_its_own():
    @triton.jit
    def spill(near, far, distance):
        tl.store(far, tl.load(near + distance * tl.program_id(1)))

    near, far = zeros(4), zeros(4)
    spill[1, 2](near, far, (far.data_ptr() - near.data_ptr()) // 4 + 1)
    (report,) = taken()
    assert (report.kind, report.second.op, report.second.written) == ("bounds", "triton::spill", False)
    assert source_of(report.second.place).startswith("tl.store(far")
    assert source_of(report.second.caller).startswith("spill[1, 2]")
    assert "by program (0, 1, 0)" in str(report)
    assert "of argument 'near', whose allocation has 16 bytes" in str(report)


@pytest.mark.parametrize(("start", "expected"), [(8, []), (9, ["bounds"]), (-4, []), (-5, ["bounds"])])
def test_a_view_may_reach_all_of_its_storage(start, expected):
    before = zeros(1)
    fill[(1,)](zeros(16)[4:8], start, 1, 4)
    assert kinds() == expected
    del before


def test_one_line_may_both_race_and_overrun():
    @triton.jit
    def both(target):
        tl.store(target + tl.arange(0, 8), tl.program_id(0) + 1)

    both[(2,)](zeros(4))
    assert sorted(kinds()) == ["bounds", "race"]


def test_a_pointer_keeps_its_argument_through_loops_and_choices():
    @triton.jit
    def walk(first, second, steps):
        pointers = tl.where(tl.arange(0, 2) == 0, first, second)
        for _ in range(steps):
            tl.store(pointers, 1.0)
            pointers += 1

    for steps, expected in ((4, []), (5, ["bounds"])):
        walk[(1,)](zeros(8), zeros(4), steps)
        assert kinds() == expected


@pytest.mark.parametrize(("start", "stride", "expected"), [(1, 2, []), (2, 2, ["race"]), (8, 1, ["race"])])
def test_a_stream_race_is_judged_by_exact_bytes_without_a_wait(start, stride, expected):
    x = zeros(32)
    fill[(1,)](x, start, stride, 8)
    torch.cuda.synchronize()
    with blocked():
        fill[(1,)](x, start, stride, 8)
        with torch.cuda.stream(torch.cuda.Stream()):
            x[::2].sum()
    assert kinds() == expected


@triton.jit
def exchange(memory, flags, PLAN: tl.constexpr):
    own, last = tl.program_id(0), tl.num_programs(0) - 1
    if PLAN == "all write one place":
        tl.store(memory, own + 1)
    elif PLAN == "tiles overlap":
        tl.store(memory + own * 3 + tl.arange(0, 4), own + 1)
    elif PLAN == "read the next one's":
        tl.store(memory + own, tl.load(memory + own + 1) + 1)
    elif PLAN == "read the last one's":
        tl.store(memory + own + 1, tl.load(memory + own) + 1)
    elif PLAN == "one clears what all add to":
        if own == 0:
            tl.store(memory, 5)
        tl.atomic_add(memory, 1)
    elif PLAN == "write after the unlock":
        while tl.atomic_cas(flags, 0, 1) == 1:
            pass
        tl.atomic_xchg(flags, 0)
        tl.store(memory, own + 1)
    elif PLAN == "all write one value":
        tl.store(memory + tl.arange(0, 4), tl.arange(1, 5))
        tl.store(memory + 4 + own, tl.load(memory + 2))
    elif PLAN == "all write back what they read":
        tl.store(memory + tl.arange(0, 4), tl.load(memory + tl.arange(0, 4)))
    elif PLAN == "interleaved":
        tl.store(memory + own + tl.arange(0, 4) * 8, tl.load(memory + own + tl.arange(0, 4) * 8) + own)
    elif PLAN == "a lock":
        while tl.atomic_cas(flags, 0, 1) == 1:
            pass
        tl.store(memory, tl.load(memory) + 1)
        tl.atomic_xchg(flags, 0)
    elif PLAN == "the last to arrive adds up":
        tl.store(memory + own, own + 1)
        if tl.atomic_add(flags, 1) == last:
            tl.store(memory, tl.sum(tl.load(memory + tl.arange(0, 8))))
            tl.store(flags, 0)
    elif PLAN == "each waits for the next":
        while own < last and tl.load(flags + own + 1, volatile=True) == 0:
            pass
        tl.store(memory + own, tl.load(memory + own + 1) + 1)
        tl.atomic_xchg(flags + own, 1)
    elif PLAN == "compare and swap":
        seen = tl.load(memory)
        while tl.atomic_cas(memory, seen, seen + 2) != seen:
            seen = tl.load(memory)


@pytest.mark.parametrize(
    "plan",
    [
        "all write one place",
        "tiles overlap",
        "read the next one's",
        "read the last one's",
        "one clears what all add to",
        "write after the unlock",
    ],
)
def test_programs_race(plan):
    exchange[(8,)](zeros(32, dtype=torch.int), zeros(9, dtype=torch.int), plan)
    (report,) = taken()
    assert report.kind == "race"
    assert "race between a kernel's programs" in str(report)
    assert "of argument 'memory'" in str(report)


@pytest.mark.parametrize(
    ("plan", "first"),
    [
        ("all write one value", 1),
        ("all write back what they read", 0),
        ("interleaved", 0),
        ("a lock", 8),
        ("the last to arrive adds up", 36),
        ("each waits for the next", 8),
        ("compare and swap", 16),
    ],
)
def test_programs_do_not_race(plan, first):
    memory = zeros(32, dtype=torch.int)
    exchange[(8,)](memory, zeros(9, dtype=torch.int), plan)
    assert (memory[0].item(), taken()) == (first, [])


@triton.jit
def use(source, target, PLAN: tl.constexpr):
    lanes = tl.arange(0, 16)
    x, is_written = tl.load(source + lanes), lanes < 12
    if PLAN == "stored":
        tl.store(target + lanes, x * 2)
    elif PLAN == "summed":
        tl.store(target, tl.sum(x * is_written))
    elif PLAN == "a branch":
        if tl.max(x) > 1e30:
            tl.store(target, 0.0)
    elif PLAN == "added to":
        tl.atomic_add(source + lanes, 1.0)
    elif PLAN == "masked":
        tl.store(target + lanes, x * 2, is_written & (x > -1))
    elif PLAN == "replaced":
        tl.store(target, tl.sum(tl.where(is_written, tl.exp(x), 0)))
    elif PLAN == "rows of a product":
        tile = tl.broadcast_to(x[:, None], (16, 16))
        tl.store(target + lanes, tl.sum(tl.dot(tile, tl.full((16, 16), 1, tl.float32)), 1), is_written)
    elif PLAN == "written first":
        tl.store(source + lanes, 1.0)
        tl.debug_barrier()
        tl.store(target + lanes, tl.load(source + lanes) * 2)
    elif PLAN == "copied":
        tl.store(target + lanes, x)


def partly_written():
    x = torch.empty(16, device="cuda")
    x[:12] = 0
    return x


@pytest.mark.parametrize("plan", ["stored", "summed", "a branch", "added to"])
def test_a_use_of_unwritten_lanes_is_reported(plan):
    use[(1,)](partly_written(), zeros(16), plan)
    (report,) = taken()
    assert report.kind == "unwritten"
    assert source_of(report.allocation).startswith("x = torch.empty(16")
    assert "bytes 48 to 51 of argument 'source'" in str(report)


@pytest.mark.parametrize("plan", ["masked", "replaced", "rows of a product", "written first"])
def test_discarded_lanes_are_no_bug(plan):
    target = zeros(16)
    use[(1,)](partly_written(), target, plan)
    assert (target.isfinite().all(), taken()) == (True, [])


def test_what_a_kernel_leaves_or_copies_stays_unwritten():
    left, copied = torch.empty(16, device="cuda"), zeros(16)
    fill[(1,)](left, 0, 2, 8)
    use[(1,)](partly_written(), copied, "copied")
    left[::2].sum(), copied[:12].sum()
    assert kinds() == []
    left.sum()
    copied.sum()
    assert kinds() == ["unwritten"] * 2


def test_a_store_through_a_table_of_pointers_counts_as_a_write():
    @triton.jit
    def scatter(table):
        tl.store(tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4), 2.0)

    targets = [torch.empty(4, device="cuda") for _ in range(3)]
    scatter[(3,)](torch.tensor([each.data_ptr() for each in targets]).cuda())
    assert (sum(targets).tolist(), taken()) == ([6] * 4, [])


def test_a_report_that_nothing_waits_for_fails_the_run_unless_it_is_suppressed():
    code = """
    import triton, triton.language as tl
    @triton.jit
    def overrun(p):
        tl.store(p + 4, 1.0)
    torch.cuda._sleep(100_000_000)
    overrun[(1,)](torch.zeros(4, device="cuda"))
    """
    settings = {"KEEL_GPU": "h100", "KEEL_SANITIZE": "1"}
    said = run_forked(code, status=66, **settings).stderr
    assert re.search(r"silence bounds:.*program.py:6\$", said)
    assert "1 report suppressed" in run_forked(code, _KEEL_SUPPRESS="bounds:program.py:6$", **settings).stderr
