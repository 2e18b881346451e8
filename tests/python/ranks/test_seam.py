"""Every kind of work passes through one seam, so every stage sees it."""

import json

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from releases import needs_boxed_handles
from support import assert_same, blocked
from torch.profiler import ProfilerActivity, profile
from world import NEXT, PREVIOUS, RANK, SIZE, blank, mine, share_of, shares

pytestmark = pytest.mark.usefixtures("job")

keel, ops = torch.keel, torch.ops.symm_mem


class Bench:
    """Each kind of work writes `target`, and leaves the next rank's number in it."""

    def __init__(self):
        self.target = symm_mem.empty(8, device="keel").fill_(-1)
        self.source = symm_mem.empty(8, device="keel").fill_(RANK)
        self.handles = [symm_mem.rendezvous(tensor, dist.group.WORLD) for tensor in (self.target, self.source)]
        self.value = torch.full((8,), float(NEXT), device="keel")
        self.pinned = self.value.cpu().pin_memory()
        self.wide = self.pinned.double().pin_memory()
        self.share = torch.full((8 * SIZE,), 0.0, device="keel")
        self.share.view(SIZE, 8)[PREVIOUS] = RANK
        self.graph = keel.Graph()
        with keel.graph(self.graph):
            self.target.copy_(self.value)
        self.handles[0].barrier()
        keel.synchronize()


KINDS = {
    "operator": ("keel(aten::abs)", lambda b: torch.abs(b.value, out=b.target)),
    "fill": ("keel(aten::fill_)", lambda b: b.target.fill_(NEXT)),
    "copy": ("keel(aten::copy_)", lambda b: b.target.copy_(b.value)),
    "upload": ("Memcpy HtoD", lambda b: b.target.copy_(b.pinned, non_blocking=True)),
    "converting upload": ("keel(aten::copy_)", lambda b: b.target.copy_(b.wide, non_blocking=True)),
    "collective": ("keel(reduce_scatter)", lambda b: dist.reduce_scatter_tensor(b.target, b.share)),
    "symmetric": ("keel(nvshmem_get_out)", lambda b: ops.nvshmem_get_out(b.target, b.handles[1].boxed(), 0, 8, NEXT)),
    "replay": ("keel(aten::copy_)", lambda b: b.graph.replay()),
}

each_kind = pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[needs_boxed_handles] * (kind == "symmetric")) for kind in KINDS]
)


@pytest.fixture
def bench():
    made = Bench()
    yield made
    assert made.target.tolist() == [NEXT] * 8
    dist.barrier()


@each_kind
def test_the_sanitizer_sees_it(kind, bench):
    KINDS[kind][1](bench)
    with keel.Stream():
        bench.target.sum()
    (report,) = keel.sanitizer.reports()
    keel.sanitizer.clear()
    assert (report.first.written, report.second.op) == (True, "aten::sum")
    keel.synchronize()


@each_kind
def test_capture_sees_it(kind, bench):
    graph = keel.Graph()
    if kind == "replay":
        with pytest.raises(RuntimeError, match=r"not permitted .* replaying a graph"), keel.graph(graph):
            bench.graph.replay()
        graph = bench.graph
    else:
        with keel.graph(graph):
            KINDS[kind][1](bench)
    assert bench.target.tolist() == [-1] * 8
    graph.replay()


@each_kind
def test_the_profiler_sees_it(kind, bench, tmp_path):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]) as profiler:
        KINDS[kind][1](bench)
        keel.synchronize()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") in ("kernel", "gpu_memcpy")] == [KINDS[kind][0]]


@each_kind
def test_the_statistics_see_it(kind, bench):
    before = keel.launch_stats()
    with blocked():
        KINDS[kind][1](bench)
    assert keel.launch_stats() == before | {"queued": before["queued"] + 1}


def capture(function):
    graph = keel.Graph()
    with keel.graph(graph):
        return graph, function()


def test_an_asynchronous_collective_is_replayed_in_order_with_the_rest():
    x = mine(300)

    def work():
        total = x * 2
        pending = dist.all_reduce(total, async_op=True)
        aside = x + 1
        pending.wait()
        return total + aside

    graph, result = capture(work)
    for stream in (keel.current_stream(), keel.Stream()):
        keel.synchronize()
        with stream:
            x.copy_(mine(300))
            graph.replay()
            assert_same(result, 2 * sum(shares(300)) + share_of(RANK, 300) + 1)


def test_a_replay_may_receive_before_it_sends():
    outgoing, incoming = mine(300_007), blank(300_007)

    def exchange():
        for work in dist.batch_isend_irecv(
            [dist.P2POp(dist.irecv, incoming, PREVIOUS), dist.P2POp(dist.isend, outgoing, NEXT)]
        ):
            work.wait()

    graph, _ = capture(exchange)
    graph.replay()
    assert_same(incoming, share_of(PREVIOUS, 300_007))


def test_a_graph_that_outlives_its_group_says_so():
    groups, x = [dist.new_group()], mine(4)
    graph, _ = capture(lambda: dist.all_reduce(x, group=groups[0]))
    dist.destroy_process_group(groups.pop())
    with pytest.raises(dist.DistBackendError, match=r"destroyed|has left the group"):
        graph.replay()


def test_a_new_shape_does_not_wait_for_a_collective():
    x = mine(3, 5 + RANK)
    with blocked():
        dist.all_reduce(blank(2))
        torch.nn.functional.layer_norm(x, x.shape[1:]).flip(0)
