"""What CUDA forbids during and after a capture, and the options of streams and of the memory history."""

import contextlib
import threading

import pytest
import torch
from releases import needs_pinning_check
from support import run_forked


def on_another_thread(function):
    errors = []

    def run():
        try:
            function()
        except RuntimeError as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return errors


def unsafe_calls():
    side, event, x = torch.cuda.Stream(), torch.cuda.Event(), torch.ones((), device="cuda")
    event.record()
    torch.cuda.synchronize()
    torch._C._host_emptyCache()
    return {"query": event.query, "stream": side.synchronize, "item": x.item, "pin": torch.ones(12345).pin_memory}


@pytest.mark.parametrize("call", ["query", "stream", "item", "pin"])
@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_another_threads_unsafe_call_spoils_only_a_global_capture(call, mode):
    function, x, graph = unsafe_calls()[call], torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    spoilt = pytest.raises(torch.AcceleratorError, match="previous error during capture")
    with spoilt if mode == "global" else contextlib.nullcontext(), torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode=mode)
        x.add_(1)
        errors = on_another_thread(function)
        graph.capture_end()
    assert ["when stream is capturing" in str(error) for error in errors] == [True] * (mode == "global")


def test_the_capturing_threads_own_needs_the_relaxed_mode():
    query, x = unsafe_calls()["query"], torch.ones(4, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="relaxed"):
        x.add_(query())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")
        with pytest.raises(torch.AcceleratorError, match="querying an event") as error:
            query()
        graph.reset()
    assert error.value.error_code == 900
    assert query()


def test_a_product_can_be_captured_once_its_thread_has_made_one():
    code = """
        x = torch.ones(8, 8, device="cuda")
        try:
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                x @ x
        except RuntimeError as error:
            print(error.__context__)
        torch.cuda.set_stream(torch.cuda.default_stream())
        x @ x
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = x @ x
        graph.replay()
        assert y.sum().item() == 512
    """
    assert "CUBLAS_STATUS_NOT_INITIALIZED" in run_forked(code, KEEL_GPU="h100").stdout


def test_a_captured_event_is_usable_again_once_it_is_recorded_outside():
    x, event, graph = torch.ones(4, device="cuda"), torch.cuda.Event(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.add_(1)
        event.record()
    for use in (event.query, event.synchronize, event.wait):
        with pytest.raises(torch.AcceleratorError, match="invalid argument"):
            use()
    event.record()
    event.synchronize()


def test_external_events_order_and_time_each_replay():
    x, graph, side = torch.ones(512, 512, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    with torch.cuda.graph(graph):
        start.record()
        x.add_(1)
        end.record()
    for expected in (2, 3):
        graph.replay()
        side.wait_event(end)
        with torch.cuda.stream(side):
            assert x[0, 0].item() == expected
        assert end.query()
        assert 0 < start.elapsed_time(end) < 1


def test_there_are_four_priorities():
    assert [torch.cuda.Stream(priority=it).priority for it in (1, 0, -1, -2, -3, -9)] == [0, 0, -1, -2, -3, -3]


@pytest.mark.parametrize("is_global", [False, True])
def test_the_history_has_the_programs_labels(is_global):
    def allocate(name):
        with torch.profiler.record_function(name):
            compiled()

    compiled, memory = torch.compile(lambda: torch.ones(8, device="cuda"), backend="eager"), torch.cuda.memory
    compiled()
    memory._record_memory_history(clear_history=True, compile_context=True, global_record_annotations=is_global)
    try:
        memory._set_memory_metadata("forward")
        allocate("mine")
        on_another_thread(lambda: allocate("theirs"))
        assert memory._get_memory_metadata() == "forward"
        memory._set_memory_metadata("")
        torch.empty(8, device="cuda")
        snapshot = memory._snapshot()
    finally:
        memory._record_memory_history(None)
    allocations = [it for it in snapshot["device_traces"][0] if it["action"] == "alloc"]
    assert [it["user_metadata"] for it in allocations] == ["forward", "", ""]
    assert [it["compile_context"].split(":")[0] for it in allocations] == ["Torch-Compiled Region"] * 2 + ["N/A"]
    expected = [(name, stage) for name in ["mine", "theirs"][: 1 + is_global] for stage in ("START", "END")]
    assert [(it["name"], it["stage"]) for it in snapshot["external_annotations"]] == expected


@needs_pinning_check
def test_a_refused_copy_from_pageable_memory_leaves_the_capture_whole():
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="unless the CPU tensor is pinned") as refusal:
            x.copy_(torch.ones(4))
        x.add_(2)
    graph.replay()
    assert (refusal.type, x.tolist()) == (RuntimeError, [2] * 4)
