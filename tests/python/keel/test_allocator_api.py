"""Settings, pools, history and the rest of torch.cuda's memory interface."""

import gc
import pickle
import threading

import pytest
import torch
from gpt import GPT
from support import blocked, run_forked, run_python
from torch.cuda import _memory_viz

MIB = 1 << 20


def allocate(size, device="keel"):
    return torch.empty(size, dtype=torch.uint8, device=device)


@pytest.fixture
def history():
    torch.keel.memory._record_memory_history(clear_history=True)
    yield
    torch.keel.memory._record_memory_history(None, clear_history=True)


@pytest.mark.parametrize(
    ("variables", "reserved"),
    [
        ({"KEEL_ALLOC_CONF": "policy:compact"}, 4),
        ({"KEEL_ALLOC_CONF": "policy:cuda"}, 20),
        ({"KEEL_ALLOC_CONF": "policy:ascend,expandable_segments:True,segment_size_mb:30"}, 30),
        ({"PYTORCH_ALLOC_CONF": "policy:cuda,large_segment_size_mb:12"}, 12),
    ],
)
def test_settings_come_from_the_environment_and_survive_running_out(variables, reserved):
    run_python(
        f"""
        import pytest
        x = torch.ones(3 << 20, dtype=torch.uint8, device="keel")
        assert torch.keel.memory_reserved() == {reserved} << 20
        with pytest.raises(torch.OutOfMemoryError, match="The cause is demand"):
            x.repeat(21)
        assert x.sum().item() == 3 << 20
        """,
        KEEL_MEMORY="64MiB",
        **variables,
    )


def test_a_setting_with_no_effect_warns_once_and_an_unknown_one_names_the_nearest():
    result = run_python(
        """
        import pytest
        torch.keel.memory._set_allocator_settings("expandable_segments:False")
        with pytest.raises(ValueError, match="the nearest is 'max_split_size_mb'"):
            torch.keel.memory._set_allocator_settings("max_split_size:100")
        with pytest.raises(ValueError, match="policy cannot change"):
            torch.keel.memory._set_allocator_settings("policy:cuda")
        """,
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
    )
    assert result.stderr.count("expandable_segments has no effect under policy:compact") == 1


def test_a_memory_fraction_limits_one_device():
    torch.keel.empty_cache()
    fraction = (torch.keel.memory_reserved(1) + 64 * MIB) / torch.keel.mem_get_info(1)[1]
    torch.keel.set_per_process_memory_fraction(fraction, 1)
    try:
        assert torch.keel.get_per_process_memory_fraction(1) == fraction
        with pytest.raises(torch.OutOfMemoryError, match="allowed"):
            allocate(100 * MIB, "keel:1")
        allocate(100 * MIB, "keel:0")
    finally:
        torch.keel.set_per_process_memory_fraction(1.0, 1)
    with pytest.raises(ValueError, match="Allowed range"):
        torch.keel.set_per_process_memory_fraction(1.5)


def test_emptying_the_virtual_cache_keeps_the_pages():
    gc.collect()
    torch.keel.empty_cache()
    allocate(64 * MIB)
    reserved, free = torch.keel.memory_reserved(), torch.keel.mem_get_info()[0]
    torch.keel.empty_virt_addr_cache()
    assert torch.keel.memory_reserved() < reserved
    assert torch.keel.mem_get_info()[0] == free
    torch.keel.empty_cache()
    assert torch.keel.mem_get_info()[0] > free


def test_the_summary_is_pytorchs_table():
    summary = torch.keel.memory_summary(1, abbreviated=True)
    assert "PyTorch Keel memory summary, device ID 1" in summary
    assert len({len(line) for line in summary.splitlines()}) == 1


def test_raw_allocations_count_until_they_are_deleted():
    before = torch.keel.memory_allocated()
    address = torch.keel.caching_allocator_alloc(1000)
    assert torch.keel.memory_allocated() == before + 1024
    torch.keel.caching_allocator_delete(address)
    assert torch.keel.memory_allocated() == before
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.keel.caching_allocator_delete(address)


def test_a_pool_takes_only_this_threads_allocations_and_the_innermost_wins():
    def holds(pool, tensor):
        return any(0 <= tensor.data_ptr() - s["address"] < s["total_size"] for s in pool.snapshot())

    outer, inner = torch.keel.MemPool(), torch.keel.MemPool()
    elsewhere = []
    with torch.keel.use_mem_pool(outer):
        with torch.keel.use_mem_pool(inner):
            first = torch.ones(10, device="keel")
        second = first + 1
        thread = threading.Thread(target=lambda: elsewhere.append(allocate(10)))
        thread.start()
        thread.join()
        assert outer.use_count() == 2
        with pytest.raises(RuntimeError, match="already allocating"), torch.keel.use_mem_pool(outer):
            pass
    assert [holds(inner, first), holds(outer, second)] == [True, True]
    assert [holds(outer, elsewhere[0]), holds(outer, allocate(10))] == [False, False]
    assert torch.keel.memory_stats()["reserved_bytes_by_private_pools.{}_{}.all.current".format(*outer.id)] == 2 * MIB


def test_a_pools_memory_is_released_once_the_pool_is_gone():
    pool = torch.keel.MemPool()
    with torch.keel.use_mem_pool(pool):
        allocate(10 * MIB)
    torch.keel.empty_cache()
    assert len(pool.snapshot()) == 1
    pool_id = pool.id
    del pool
    torch.keel.empty_cache()
    assert torch.keel.memory_snapshot(pool_id) == []


def test_history_has_each_event_with_its_python_line(history):
    side = torch.keel.Stream()
    x = allocate(1000)
    address = x.data_ptr()
    with blocked(side):
        x.record_stream(side)
        del x
        blocks = [block for segment in torch.keel.memory_snapshot() for block in segment["blocks"]]
    side.synchronize()
    allocate(1)
    with pytest.raises(torch.OutOfMemoryError):
        allocate(1 << 50)

    (block,) = (block for block in blocks if block["address"] == address)
    assert (block["state"], block["requested_size"]) == ("active_pending_free", 1000)
    assert [frame["name"] for frame in block["frames"][:2]] == [
        "allocate",
        "test_history_has_each_event_with_its_python_line",
    ]
    trace = torch.keel.memory._snapshot()["device_traces"][0]
    events = [event for event in trace if event.get("addr") == address and event["size"] == 1000]
    assert [event["action"] for event in events] == ["alloc", "free_requested", "free_completed"]
    assert events[0]["frames"][0]["filename"] == __file__
    assert [event["size"] for event in trace if "device_free" in event] == [1 << 50]


def test_history_is_a_ring_and_can_keep_only_state(history):
    torch.keel.memory._record_memory_history(max_entries=5)
    for _ in range(10):
        allocate(1)
    assert len(torch.keel.memory._snapshot()["device_traces"][0]) == 5
    torch.keel.memory._record_memory_history("state")
    x = allocate(1)
    snapshot = torch.keel.memory._snapshot()
    assert snapshot["device_traces"] == [[], []]
    assert [bool(b["frames"]) for s in snapshot["segments"] for b in s["blocks"] if b["address"] == x.data_ptr()] == [
        True
    ]
    with pytest.raises(ValueError, match="context='some'"):
        torch.keel.memory._record_memory_history(context="some")


def test_history_can_skip_actions(history):
    torch.keel.memory._record_memory_history(skip_actions=["free_requested", "segment_map", "snapshot"])
    allocate(1)
    assert [event["action"] for event in torch.keel.memory._snapshot()["device_traces"][0]] == [
        "alloc",
        "free_completed",
    ]
    with pytest.raises(ValueError, match="'free' is not valid: expected some of alloc, free_requested"):
        torch.keel.memory._record_memory_history(skip_actions=["free"])


def test_history_takes_cudas_older_arguments(history):
    torch.keel.memory._record_memory_history(True, trace_alloc_max_entries=4, trace_alloc_record_context=True)
    for _ in range(3):
        allocate(1)
    trace = torch.keel.memory._snapshot()["device_traces"][0]
    assert [(event["action"], bool(event["frames"])) for event in trace[:2]] == [
        ("alloc", True),
        ("free_requested", False),
    ]
    assert len(trace) == 4
    torch.keel.memory._record_memory_history(False)
    assert torch.keel.memory._snapshot()["device_traces"][0] == []


def test_pytorchs_viewer_opens_a_snapshot(history, tmp_path):
    weight = torch.ones(300, 300, device="keel", requires_grad=True)
    (weight @ weight).sum().backward()
    torch.keel.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    assert "total_reserved" in _memory_viz.segsum(snapshot)
    assert "del " in _memory_viz.trace(snapshot)
    assert "<html" in _memory_viz.trace_plot(snapshot)


def test_a_steady_step_maps_and_unmaps_nothing():
    model, tokens = GPT(4096, 128, 64).keel(), torch.randint(4096, (8, 65), device="keel")
    optimizer = torch.optim.AdamW(model.parameters())
    calls = []
    for _ in range(6):
        optimizer.zero_grad()
        model.loss(tokens).backward()
        optimizer.step()
        calls.append([torch.keel.memory_stats()[name] for name in ("num_device_alloc", "num_device_free")])
    assert calls[2] == calls[-1]


def test_a_host_far_ahead_with_a_record_stream_for_each_layer_has_a_bounded_peak():
    side = torch.keel.Stream()
    torch.keel.empty_cache()
    before = torch.keel.memory_reserved()
    for _ in range(100):
        x = allocate(16 * MIB)
        with side:
            torch.keel.sleep(0.002)
        x.record_stream(side)
    assert torch.keel.memory_reserved() - before <= 256 * MIB


def test_pytorchs_own_way_to_change_settings_reaches_keel_and_opens_no_device():
    run_forked(
        """
        import pytest
        torch._C._accelerator_setAllocatorSettings("max_split_size_mb:32,multi_stream_lazy_reclaim:True")
        assert not torch.keel.is_initialized()
        torch.ones(1, device="keel")
        assert torch.keel.memory_stats()["max_split_size"] == 32 << 20
        torch._C._accelerator_setAllocatorSettings("max_split_size_mb:64")
        assert torch.keel.memory_stats()["max_split_size"] == 64 << 20
        with pytest.raises(ValueError, match="policy cannot change"):
            torch._C._accelerator_setAllocatorSettings("policy:compact")
        """,
        KEEL_ALLOC_CONF="policy:cuda",
    )
