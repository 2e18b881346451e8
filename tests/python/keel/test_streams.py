import time
from pathlib import Path

import pytest
import torch
from support import assert_same, blocked


def test_work_behind_a_blocked_stream_runs_when_it_is_released():
    x = torch.ones(4, device="keel")
    with blocked():
        y = (x + 1) * 3
        assert not torch.keel.current_stream().query()
    assert y.tolist() == [6.0] * 4


def test_streams_really_are_independent():
    x = torch.zeros(1, device="keel")
    side = torch.keel.Stream()
    torch.keel.synchronize()
    with blocked():
        x.add_(1)
        with torch.keel.stream(side):
            assert x.item() == 0
    assert x.item() == 1


@pytest.mark.parametrize("make", [torch.keel.Stream, lambda: torch.Stream("keel")])
def test_a_stream_can_wait_for_another(make):
    x = torch.zeros(1, device="keel")
    side = make()
    with blocked():
        x.add_(1)
        side.wait_stream(torch.accelerator.current_stream())
        with side:
            y = x * 2
        assert not side.query()
    side.synchronize()
    assert y.item() == 2


@pytest.mark.parametrize("make", [torch.keel.Event, lambda **options: torch.Event("keel", **options)])
def test_events_mark_progress_and_measure_time(make):
    start, end = make(enable_timing=True), make(enable_timing=True)
    assert isinstance(end, torch.keel.Event)
    assert end.query()
    with blocked():
        torch.accelerator.current_stream().record_event(start)
        torch.keel.sleep(0.02)
        end.record()
        assert not end.query()
        with pytest.raises(RuntimeError, match="must be completed"):
            start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) >= 20


def test_events_without_timing_cannot_be_timed():
    start, end = torch.keel.current_stream().record_event(), torch.keel.current_stream().record_event()
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(end)


def test_a_stream_context_sets_and_restores_both_stream_and_device():
    stream = torch.keel.Stream(1, priority=-1)
    with torch.keel.stream(stream), torch.keel.stream(None):
        assert torch.keel.current_device() == 1
        assert torch.keel.current_stream() == stream
        assert torch.keel.current_stream().priority == -1
        assert torch.keel.current_stream(0) == torch.keel.default_stream(0)
    assert torch.keel.current_device() == 0
    assert torch.keel.current_stream(1) == torch.keel.default_stream(1)


def test_backward_runs_on_the_stream_of_the_forward():
    side = torch.keel.Stream()
    seen = []
    with torch.keel.stream(side):
        x = torch.ones(3, device="keel", requires_grad=True)
        y = x * 2
        y.register_hook(lambda _: seen.append(torch.keel.current_stream()))
        loss = (y * y).sum()
    with blocked(side):
        loss.backward()
        grad = x.grad + 0  # backward() orders the caller's stream after the side stream.
    assert seen == [side]
    assert_same(grad, torch.full((3,), 8.0))


def test_backward_crosses_devices():
    x = torch.ones(3, requires_grad=True)
    ((x.to("keel:0") * 2).to("keel:1") * 3).sum().backward()
    assert x.grad.tolist() == [6.0] * 3


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_sleep_refuses_a_bad_duration(seconds):
    with pytest.raises(ValueError, match="seconds"):
        torch.keel.sleep(seconds)


def test_idle_workers_go_to_sleep():
    for _ in range(4):
        with torch.keel.Stream():
            torch.ones(1, device="keel").add_(1)
    torch.keel.synchronize()

    def workers_running():
        states = [path.read_text().split() for path in Path("/proc/self/task").glob("*/stat")]
        return [fields[2] == "R" for fields in states if fields[1] == "(keel-stream)"]

    assert len(workers_running()) >= 4
    deadline = time.monotonic() + 20
    while any(workers_running()):
        assert time.monotonic() < deadline
