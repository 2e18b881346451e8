"""torch_npu's API."""

# ruff: noqa: PT009

import ctypes
import io
import math
import pickle
import sys

import acl
import numpy as np
import pytest
import torch
import torch_npu
import torchair
from support import blocked
from torch_npu.testing.common_utils import SupportedDevices, create_common_tensor
from torch_npu.testing.testcase import TestCase

from keel import Unsupported


def test_the_names():
    x = torch.nn.Linear(2, 2).npu()(torch.ones(2).npu())
    assert (x.is_npu, x.device.type, x.type(), str(x.to("npu:1").device)) == (
        True,
        "npu",
        "torch.npu.FloatTensor",
        "npu:1",
    )
    assert torch.npu is torch_npu.npu is torch.get_device_module("npu") is sys.modules["torch.npu"]
    assert torch.accelerator.current_accelerator().type == "npu"
    assert not torch.cuda.is_available()
    assert isinstance(x.type(torch.npu.IntTensor), torch.npu.IntTensor)
    assert torch.npu.HalfTensor([1, 2]).tolist() == [1, 2]
    properties = torch.npu.get_device_properties(1)
    assert (properties.name, properties.total_memory >> 20) == (torch.npu.get_device_name(), 62420)
    file = io.BytesIO()
    torch.save(x, file)
    assert torch.load(io.BytesIO(file.getvalue())).is_npu


def test_the_allocator_is_ascends():
    before = torch.npu.memory_allocated()
    x = torch.empty(512, dtype=torch.uint8, device="npu")
    assert torch.npu.memory_allocated() - before == 2 * len(x)
    with pytest.raises(torch.OutOfMemoryError, match=r"NPU out of memory.* NPU 0 has a total capacity of 60\.96 GiB"):
        torch.empty(64 << 30, dtype=torch.uint8, device="npu")
    with pytest.raises(RuntimeError, match="throw_on_npumalloc_oom"):
        torch_npu._C._npu_npuCachingAllocator_set_allocator_settings("throw_on_npumalloc_oom:maybe")
    assert "npuMalloc retries" in torch.npu.memory_summary()


def test_a_request_above_a_new_fraction_is_rejected():
    torch.npu.memory._set_allocator_settings("throw_on_npumalloc_oom:True,per_process_memory_fraction:0.01")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 30, device="npu")
    torch.npu.memory._set_allocator_settings("throw_on_npumalloc_oom:False,per_process_memory_fraction:1.0")
    assert torch.npu.memory_stats()["num_oom_rejections"] == 1


def test_a_pool_gives_its_memory_back_as_it_is_deleted():
    pool = torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool):
        torch.empty(1 << 26, device="npu")
    held = torch.npu.memory_reserved()
    del pool
    assert held - torch.npu.memory_reserved() >= 1 << 28


def test_swapped_memory_is_not_the_devices():
    before = torch.npu.memory_allocated()
    x = torch_npu.empty_with_swapped_memory([1 << 20], dtype=torch.float32, device="npu:0").fill_(2)
    assert torch.npu.memory_allocated() == before
    assert (x * 2).sum() == 1 << 22


def test_erase_stream_undoes_record_stream():
    side = torch.npu.Stream()

    def is_reused(erases):
        x = torch.empty(1 << 22, device="npu")
        x.record_stream(side)
        if erases:
            torch_npu.erase_stream(x, side)
        address = x.data_ptr()
        del x
        return torch.empty(1 << 22, device="npu").data_ptr() == address

    torch.npu.empty_cache()
    with blocked(side):
        assert is_reused(erases=True)
        assert not is_reused(erases=False)


def test_streams_and_events():
    start, side = torch.npu.Event(enable_timing=True), torch.npu.Stream()
    start.record()
    side.wait_event(start)
    end = side.record_event(torch.npu.Event(enable_timing=True))
    end.synchronize()
    assert start.elapsed_time(end) >= 0
    with torch.npu.stream(side):
        assert torch_npu._C._npu_getCurrentRawStream(0) == side.npu_stream != torch.npu.default_stream().npu_stream
    handle = ctypes.c_void_p()
    torch.npu.npurt().npuStreamCreate(ctypes.addressof(handle))
    assert torch.npu.ExternalStream(handle.value).npu_stream == handle.value
    with pytest.raises(RuntimeError, match="no NPU stream"):
        torch.npu.Stream(stream_id=999, device_index=0, device_type=side.device_type)


def test_entering_a_stream_does_not_look_at_the_one_that_it_leaves(monkeypatch):
    side = torch.npu.Stream()
    with blocked(), monkeypatch.context() as patch:
        patch.setattr(torch.npu.Stream, "query", lambda stream: pytest.fail("it waited"))
        patch.setattr(torch.keel.sanitizer, "is_enabled", lambda: False)
        with torch.npu.stream(side), torch.npu.StreamContext(torch.npu.default_stream()):
            pass


def test_an_event_from_a_handle_holds_a_stream():
    ours, first, second = torch.npu.Event(interprocess=True), torch.npu.Stream(), torch.npu.Stream()
    theirs = pickle.loads(pickle.dumps(ours))
    assert theirs.query()
    with blocked(first):
        ours.record(first)
        second.wait_event(theirs)
        assert not theirs.query()
        assert not second.query()
    second.synchronize()
    handle = torch.npu.Event(interprocess=True).ipc_handle()
    with pytest.raises(RuntimeError, match="is gone"):
        torch.npu.Event.from_ipc_handle(0, handle)


def test_graphs_autocast_compile_and_the_profiler(tmp_path):
    x, graph = torch.ones(4, 4).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph), torch.npu.amp.autocast():
        y = x @ x
    x.add_(1)
    graph.replay()
    assert (y.dtype, y[0, 0].item()) == (torch.float16, 16)
    assert torch.compile(lambda x: x.sin() + 1, fullgraph=True)(x).allclose(x.sin() + 1)
    profiler = torch_npu.profiler
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
        experimental_config=profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1),
    ):
        (x @ x).cpu()
    assert "keel(aten::mm)" in next(tmp_path.iterdir()).read_text()


@pytest.mark.parametrize(("dynamic", "scale"), [(True, 4), (False, 8)])
def test_a_fused_optimizer_under_a_scaler(dynamic, scale):
    weight = torch.ones(2, device="npu", requires_grad=True)
    optimizer, scaler = (
        torch_npu.optim.NpuFusedAdamW([weight], 0.5, weight_decay=0),
        torch.npu.amp.GradScaler(8, dynamic=dynamic),
    )
    for factor in (1, math.inf):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == (pytest.approx([0.5, 0.5]), scale)


def test_sync_debug_mode():
    x = torch.ones(1).npu()
    torch.npu.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing NPU operation"):
            x.item()
    finally:
        torch.npu.set_sync_debug_mode(0)


def test_limits_are_kept():
    side = torch.npu.Stream(1)
    torch.npu.set_device_limit(1, 12)
    torch.npu.set_stream_limit(side, vector_num=7)
    assert torch.npu.get_stream_limit(side) == {"cube_core_num": 12, "vector_core_num": 7}


def test_what_needs_cann_can_be_imported_and_raises_when_called():
    from torch_npu import npu_quant_matmul

    for call in (
        npu_quant_matmul,
        torch.ops.npu.npu_quant_matmul,
        acl.rt.malloc,
        torchair.ge.Cast,
        torch.npu.NPUPluggableAllocator,
        lambda: torch_npu.npu_format_cast(torch.ones(1), 29),
    ):
        with pytest.raises(Unsupported, match="needs a real NPU"):
            call()
    assert not hasattr(torch_npu, "no_such_name")


def test_what_frameworks_read():
    assert torch.version.cann == torch_npu.utils.get_cann_version()
    assert torch.quint8 in torch_npu.unsupported_dtype
    assert acl.rt.get_mem_info(1) == (*torch.npu.mem_get_info(), 0)
    assert torch_npu.npu_swiglu is torch.ops.npu.npu_swiglu
    called = []
    torch.npu._lazy_call(lambda: called.append(True))
    assert called


def test_the_extensions_functions_for_host_statistics():
    def allocated(kind):
        return torch_npu._C._npu_hostMemoryStats()["allocated_bytes"][kind]

    torch.empty(1 << 20, pin_memory=True)
    torch_npu._C._npu_hostEmptyCache()
    assert allocated("peak") >= allocated("current") + (4 << 20) <= allocated("allocated")
    torch_npu._C._npu_resetPeakHostMemoryStats()
    torch_npu._C._npu_resetAccumulatedHostMemoryStats()
    assert (allocated("peak"), allocated("allocated")) == (allocated("current"), 0)


@pytest.mark.parametrize("backend", ["inductor", "npu", "torchair"])
def test_a_compiled_function_may_view_what_the_chip_lays_out_otherwise(backend):
    def function(x):
        return torch_npu.npu_swiglu(x.t().sin().t().reshape(-1)).sum()

    config = torchair.CompilerConfig()
    config.debug.graph_dump.type = "pbtxt"
    backend = torchair.get_npu_backend(compiler_config=config) if backend == "torchair" else backend
    x = torch.randn(4, 6, device="npu", requires_grad=True)
    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    torch.testing.assert_close(*[torch.autograd.grad(each(x), x) for each in (compiled, function)])


class TestTheTestingModule(TestCase):
    def test_comparisons(self):
        cpu, npu = create_common_tensor([np.float32, -1, (5, 5)], 1, 100)
        self.assertRtolEqual(cpu.numpy() * 1.00001, npu.cpu().numpy())
        self.assertEqual({"a": [cpu, 1.0]}, {"a": [npu, 1.000001]})
        self.assertNotEqual(1 << 40, (1 << 40) + 1)
        for wrong in (npu * 1.01, npu.half(), npu[1:], npu * math.nan):
            with pytest.raises(AssertionError):
                self.assertRtolEqual(cpu, wrong)
        with pytest.raises(AssertionError):
            self.assertEqual([cpu], [npu + 1e-3])

    @SupportedDevices(["Ascend310P"])
    def test_another_chips_test_is_skipped(self):
        self.fail()
