"""The sanitizer's rules."""

import contextlib
import linecache
import os
import threading

import numpy as np
import pytest
import torch
from support import blocked

keel = torch.keel
sanitizer = keel.sanitizer


@pytest.fixture(autouse=True)
def _no_other_report():
    yield
    keel.synchronize(0)
    keel.synchronize(1)
    unexpected = sanitizer.reports()
    sanitizer.clear()
    assert not unexpected


@pytest.fixture
def main():
    return keel.current_stream()


@pytest.fixture
def side():
    return keel.Stream()


@pytest.fixture
def x():
    return torch.arange(64.0).keel()


def source(access):
    return linecache.getline(*access.place)


@contextlib.contextmanager
def race(kind="race"):
    """The block has one race, from the line marked as first to the one marked as second."""
    found = []
    yield found
    found += sanitizer.reports()
    sanitizer.clear()
    [report] = found
    assert report.kind == kind
    assert source(report.first).endswith("# first\n")
    assert source(report.second).endswith("# second\n")


def test_a_report_has_both_accesses_the_allocation_and_the_fix(x, main, side):
    with race() as found:
        y = x.exp()  # first
        with side:
            y.neg()  # second
    [report] = found
    assert (report.first.op, report.first.written, report.first.stream) == ("aten::exp", True, main)
    assert (report.second.op, report.second.written, report.second.stream) == ("aten::neg", False, side)
    assert report.allocation == report.first.place
    assert "wait_stream" in report.fix
    assert all(part in str(report) for part in ("y = x.exp()", "y.neg()", report.fix, "256 bytes"))


def test_two_reads_do_not_race(x, side):
    x.neg()
    with side:
        x.neg()


def test_a_pair_of_lines_is_reported_once(x, side):
    with race():
        for _ in range(5):
            x.add_(1)  # first
            with side:
                x.neg()  # second


def test_order_passes_through_a_third_stream_and_through_the_host(x, main, side):
    third = keel.Stream()
    x.add_(1)
    third.wait_stream(main)
    side.wait_event(third.record_event())
    with side:
        x.add_(1)
    side.synchronize()
    x.add_(1)


@pytest.mark.parametrize("wait", [lambda y: y.sum().item(), torch.nonzero, torch.Tensor.cpu, lambda y: y.equal(y)])
def test_operators_that_wait_on_cuda_order_the_host(x, side, wait):
    x.add_(1)
    wait(x)
    with side:
        x.neg()


@pytest.mark.parametrize("polled", [lambda stream: stream, torch.Stream.record_event])
def test_a_successful_query_orders_the_host(x, main, side, polled):
    x.add_(1)
    target = polled(main)
    while not target.query():
        pass
    with side:
        x.add_(1)


@torch.library.custom_op("test_races::twice", mutates_args=(), device_types="cpu")
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


@pytest.mark.parametrize(
    "own_wait",
    [
        lambda: torch.layer_norm(torch.ones(3, 977, device="keel"), (977,)),
        lambda: twice(torch.ones(3, device="keel")),
        lambda: torch.ones(3).to("keel", non_blocking=True),
        keel.empty_cache,
    ],
)
def test_waits_that_cuda_would_not_make_order_nothing(x, side, own_wait):
    with race():
        x.add_(1)  # first
        own_wait()
        with side:
            x.neg()  # second


def test_synchronizing_one_device_does_not_cover_another(x, side):
    with race():
        x.add_(1)  # first
        keel.synchronize(1)
        with side:
            x.sum()  # second


def test_strides_decide_whether_views_meet(x, side):
    grid = x.view(8, 8)
    grid[:, ::2].add_(1)
    with side:
        grid[:, 1::2].add_(1)
    keel.synchronize()
    with race():
        grid.diagonal().add_(1)  # first
        with side:
            grid[:4, 4:].add_(1)
            grid[:5, 4:].sum()  # second


def test_batch_norm_writes_its_statistics_only_in_training(x, side):
    norm = torch.nn.BatchNorm1d(8).keel().eval()
    for stream in (keel.Stream(), side):
        with stream:
            norm(x.view(8, 8))
    keel.synchronize()
    with race():
        norm.train()(x.view(8, 8))  # first
        with side:
            norm.running_mean.neg()  # second


def test_a_copy_between_devices_orders_only_their_current_streams(x):
    far = keel.Stream(1)
    (x + 1).to("keel:1").neg()
    with race():
        moved = x.to("keel:1")  # first
        with far:
            moved.neg()  # second


@pytest.mark.parametrize("free", [list.clear, lambda held: held[0].untyped_storage().resize_(0)])
def test_a_free_under_another_streams_read_is_reported_whichever_block_comes_next(main, side, free):
    held = [torch.ones(8).keel()]
    with race("reuse") as found:
        with side:
            held[0].neg()  # first
        free(held)
        torch.ones(1 << 20, device="keel")  # second
    assert "record_stream" in found[0].fix


@pytest.mark.parametrize("remedy", ["record", "wait before", "wait after", "older memory"])
def test_correct_frees_are_not_reported(x, main, side, remedy):
    y = torch.ones(8).keel()
    with side:
        y.neg()
    if remedy == "record":
        y.record_stream(side)
    if remedy == "wait before":
        main.wait_stream(side)
    del y
    if remedy == "wait after":
        main.wait_stream(side)
    x.add_(1) if remedy == "older memory" else x + 1


def test_new_memory_is_not_safe_on_another_stream_without_a_wait(x, side):
    with race("reuse"):
        x.exp()  # first
        new = torch.empty_like(x)
        with side:
            new.zero_()  # second


def test_growing_a_storage_reads_it(x, side):
    with race():
        with side:
            x.add_(1)  # first
        x.record_stream(side)
        x.resize_(1000)  # second


def test_a_race_in_backward_names_the_node_and_the_backward_line(x, main, side):
    weight = torch.ones(64, device="keel", requires_grad=True)
    loss = (weight * x).sum()
    side.wait_stream(main)
    with race() as found:
        with side:
            x.data.add_(1)  # first
        loss.backward()  # second
    assert found[0].second.node == "MulBackward0"


def test_backward_through_several_streams_is_ordered_by_autograd(x, main, side):
    weight = torch.ones(64, device="keel", requires_grad=True)
    hidden = weight * 2
    side.wait_stream(main)
    with side:
        scaled = hidden + 1
    main.wait_stream(side)
    scaled.sum().backward()
    assert weight.grad.sum().item() == 128


def test_host_threads_count_as_one(x, side):
    def work():
        with side:
            x.add_(1)
        side.synchronize()

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    x.add_(1)


def test_a_pinned_copy_still_returns_at_once(x):
    host = torch.zeros(64, pin_memory=True)
    with contextlib.nullcontext() if os.environ.get("KEEL_LAUNCH_BLOCKING") else blocked():
        host.copy_(x, non_blocking=True)
    keel.synchronize()
    assert host.tolist() == list(range(64))


def test_the_hosts_operators_are_checked_by_their_bytes(x):
    host = torch.zeros(64, 2, dtype=torch.float64, pin_memory=True)
    with race() as found:
        host[:, 0].copy_(x, non_blocking=True)  # first
        host[:, 1].fill_(7)
        host.view(-1).t()
        host[63].sum()  # second
    assert (found[0].second.op, found[0].second.stream) == ("aten::sum", None)
    keel.synchronize()
    assert host.tolist() == [[index, 7] for index in range(64)]


@pytest.mark.parametrize("size", [16, 1 << 20])
def test_numpy_may_read_an_upload_but_not_write_it(size):
    host = torch.ones(size, pin_memory=True)
    array = host.numpy()
    with race() as found:
        host.to("keel", non_blocking=True)  # first
        assert array.sum() == size
        array[:] = 2  # second
    assert (found[0].second.op, found[0].second.written) == (None, True)


def test_numpy_may_use_the_bytes_beside_a_download(x):
    host = torch.zeros(128, pin_memory=True)
    host[:64].copy_(x, non_blocking=True)
    host.numpy()[64:] = 5
    keel.synchronize()
    assert host.tolist() == [*range(64), *[5] * 64]


def test_an_early_read_of_a_download_is_reported_however_it_is_made(x):
    for read in (torch.Tensor.tolist, torch.Tensor.keel, lambda host: host[3].item(), np.array):
        host = x.to("cpu", non_blocking=True)
        with keel.Stream():
            read(host)
        assert len(sanitizer.reports()) == 1
        sanitizer.clear()


def test_a_download_can_be_written_to_a_file_once_it_has_been_waited_for(x, tmp_path):
    host = x.to("cpu", non_blocking=True)
    keel.current_stream().record_event().synchronize()
    with open(tmp_path / "data", "wb", buffering=0) as file:
        file.write(host.numpy())
    assert np.fromfile(tmp_path / "data", np.float32).tolist() == list(range(64))


def test_a_recycled_pinned_block_has_no_history(x):
    for _ in range(20):
        torch.ones(64, pin_memory=True).to("keel", non_blocking=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_touch_pages_that_are_in_flight(x):
    host = x.to("cpu", non_blocking=True)
    if (child := os.fork()) == 0:
        host.numpy()[:] = 1
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_a_graph_is_checked_when_it_is_captured_and_at_each_replay(x, main, side):
    graph = keel.Graph()
    with race(), keel.graph(graph):
        side.wait_stream(keel.current_stream())
        x.neg_()  # first
        with side:
            x.sum()  # second
        keel.current_stream().wait_stream(side)
    x.sum()
    with side:
        side.wait_stream(main)
    with race():
        graph.replay()  # first
        with side:
            x.sum()  # second


def test_captured_work_does_not_run_so_it_races_with_nothing_outside(x, side):
    x.neg_()
    graph = keel.Graph()
    with side:
        graph.capture_begin()
        y = x * 2
        graph.capture_end()
    graph.replay()
    assert y[1] == -2
    del y
    with side:
        torch.ones(64, device="keel")  # It cannot be given the graph's memory.


def test_a_capture_orders_nothing_and_loses_no_download(x, side):
    pinned, graph = torch.zeros(64).pin_memory(), keel.Graph()
    with side, race():
        pinned.copy_(x, non_blocking=True)  # first
        graph.capture_begin()
        x + 1
        graph.capture_end()
        pinned.sum()  # second
    side.synchronize()
    assert pinned.tolist() == list(range(64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_graphs_pinned_copies_are_checked_at_each_replay(x, dtype):
    source, result, graph = (
        torch.ones(64, dtype=dtype).pin_memory(),
        torch.zeros(64, dtype=dtype).pin_memory(),
        keel.Graph(),
    )
    with keel.graph(graph):
        result.copy_(x.copy_(source, non_blocking=True), non_blocking=True)
    for value in (2, 3):
        source.fill_(value)
        graph.replay()
        keel.synchronize()
        assert result.eq(value).all()
    with race():
        graph.replay()  # first
        result.numpy().sum()  # second
    keel.synchronize()
    with race():
        graph.replay()  # first
        source.zero_()  # second


@pytest.mark.skipif("KEEL_LAUNCH_BLOCKING" in os.environ, reason="It holds a stream that each launch would wait for.")
def test_a_graphs_replays_on_two_streams_run_in_turn(x, side):
    graph = keel.Graph()
    with keel.graph(graph):
        x.add_(1)
    with blocked():
        graph.replay()
        with side:
            graph.replay()
        assert not side.query()
    side.synchronize()
    assert x[0] == 2


def test_a_replay_that_uses_freed_memory_is_reported(x):
    table, graph = torch.ones(64, device="keel"), keel.Graph()
    with race("freed") as found:
        with keel.graph(graph):
            x.mul_(table)  # first
        del table  # Freed.
        graph.replay()  # second
    assert linecache.getline(*found[0].allocation).endswith("# Freed.\n")


def test_another_graphs_result_may_be_dropped_while_that_graph_lives(x):
    first, second = keel.Graph(), keel.Graph()
    with keel.graph(first):
        doubled = x * 2
    with race("freed"):
        with keel.graph(second):
            total = doubled.sum()  # first
        del doubled
        first.replay()
        second.replay()
        assert (total.item(), sanitizer.reports()) == (63 * 64, [])
        del first
        second.replay()  # second


def test_a_raw_access_on_another_thread_has_its_line(x):
    pinned = torch.zeros(64).pin_memory()
    view = pinned.numpy()

    def read():
        view.sum()  # second

    with race():
        pinned.copy_(x, non_blocking=True)  # first
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
