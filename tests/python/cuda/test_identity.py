"""What a program learns of its GPU, and PyTorch's own torch.cuda on Keel."""

import copy
import ctypes
import io
import os
import pickle
import re
from pathlib import Path

import pytest
import releases
import torch
import torch.distributed as dist
from support import blocked
from torch.cuda import comm

import keel


def test_the_properties_are_the_models_and_have_every_field():
    found = torch.cuda.get_device_properties(1)
    assert (found.name, found.total_memory, found.multi_processor_count) == ("NVIDIA H100 80GB HBM3", 85017493504, 132)
    assert torch.cuda.get_device_capability() == (9, 0)
    assert torch.cuda.mem_get_info()[1] == found.total_memory
    assert found.uuid != torch.cuda.get_device_properties(0).uuid
    assert str(found.uuid).replace("-", "") == bytes(found.uuid.bytes).hex()
    stubs = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    fields = re.findall(r"    (\w+): ", stubs.partition("class _CudaDeviceProperties:")[2].partition("\n\n")[0])
    assert len(fields) > 10
    assert [name for name in fields if not hasattr(found, name)] == []


def test_it_is_a_cuda_build():
    assert torch.version.cuda == releases.CUDA
    assert torch.backends.cuda.is_built()
    assert torch.cuda.is_tf32_supported()
    assert torch.backends.cudnn.is_acceptable(torch.ones(1, device="cuda"))
    assert torch.backends.cudnn.version() > 90000
    with torch.backends.cudnn.flags(enabled=True, benchmark_limit=3):
        assert torch.backends.cudnn.benchmark_limit == 3
    assert torch.cuda.nccl.version() > (2, 20)
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert type(torch.ones(1).cuda().device.type) is str


def test_the_nvml_queries():
    x = torch.ones(1 << 20, device="cuda")
    torch.cuda.synchronize()
    assert torch.cuda.utilization() == 0
    with blocked():
        assert torch.cuda.utilization() == 100
    assert torch.cuda.device_memory_used() >= x.nbytes
    assert torch.cuda.clock_rate() == 1980
    assert f" {os.getpid()} uses" in torch.cuda.list_gpu_processes()


def test_an_observer_sees_the_failed_request():
    seen = []
    torch._C._cuda_attach_out_of_memory_observer(lambda *facts: seen.append(facts))
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory. Tried to allocate 1024.00 GiB. GPU 1 has"):
        torch.empty(1 << 40, dtype=torch.uint8, device=1)
    assert [facts[:3] for facts in seen] == [(1, 1 << 40, 85017493504)]


def test_a_graph_draws_from_the_state_that_was_set_at_its_capture():
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    own, other = generator.graphsafe_get_state(), generator.clone_state().manual_seed(5)
    graph = torch.cuda.CUDAGraph()
    graph.register_generator_state(other)
    with torch.cuda.graph(graph):
        generator.graphsafe_set_state(other)
        drawn = torch.rand(4, device="cuda")
        generator.graphsafe_set_state(own)
    offset = generator.get_offset()
    graph.replay()
    assert generator.get_offset() == offset
    assert drawn.equal(torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(5)))


def test_external_events_time_each_replay():
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        start.record()
        torch.cuda._sleep(5_000_000)
        end.record()
    graph.replay()
    end.synchronize()
    assert start.elapsed_time(end) >= 5


def test_a_pool_can_be_put_back_as_it_was():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first, second = (torch.ones(4, device="cuda") for _ in range(2))
    address, state = second.data_ptr(), torch._C._cuda_getCheckpointState(0, graph.pool())
    del second
    torch._C._cuda_setCheckpointPoolState(0, state, [], [])
    assert torch._C._cuda_checkPoolLiveAllocations(0, graph.pool(), {first.data_ptr(), address})
    torch.cuda.caching_allocator_delete(address)
    assert torch._C._cuda_checkPoolLiveAllocations(0, graph.pool(), {first.data_ptr()})


def test_a_streams_handle_names_it_and_anothers_is_refused():
    stream = torch.cuda.Stream(1)
    assert torch.cuda.ExternalStream(stream.cuda_stream) == stream
    with pytest.raises(keel.Unsupported, match="another library"):
        torch.cuda.ExternalStream(ctypes.addressof(ctypes.c_int()))


def test_registered_memory_counts_as_pinned():
    x, cudart = torch.ones(1024), torch.cuda.cudart()
    torch.cuda.check_error(cudart.cudaHostRegister(x.data_ptr(), x.nbytes, 0))
    assert x.is_pinned()
    with pytest.raises(torch.cuda.CudaError, match="already mapped"):
        torch.cuda.check_error(cudart.cudaHostRegister(x.data_ptr() + 8, 8, 0))
    torch.cuda.check_error(cudart.cudaHostUnregister(x.data_ptr()))
    assert not x.is_pinned()


def test_storages_are_made_and_resized():
    storage = torch.UntypedStorage([1, 2, 3], device="cuda:1")
    assert storage.resize_(2).clone().tolist() == [1, 2]
    assert storage.device == torch.device("cuda:1")
    assert copy.deepcopy(torch.ones(2).cuda()).is_cuda


def test_copies_across_devices_take_out():
    x = torch.arange(6.0)
    parts = comm.scatter(x, out=[torch.empty(2, device=0), torch.empty(4, device=1)])
    assert comm.gather(parts, out=torch.empty(6)).equal(x)
    copies = comm.broadcast(x, out=[torch.empty(6, device=index) for index in (0, 1)])
    assert comm.reduce_add(copies, 1).tolist() == (2 * x).tolist()
    torch.cuda.nccl.all_reduce(copies)
    assert [each.tolist() for each in copies] == [(2 * x).tolist()] * 2


def test_the_profiler_has_cudas_columns_and_markers():
    x = torch.ones(64, 64, device="cuda")
    with torch.profiler.profile() as profiler:
        x @ x
    assert "Self CUDA" in profiler.key_averages().table()
    assert "cudaLaunchKernel" in {event.name for event in profiler.events()}
    with torch.cuda.profiler.profile(), torch.autograd.profiler.emit_nvtx():
        assert (x @ x)[0, 0] == 64


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "default"},
        {"mode": "reduce-overhead"},
        {"mode": "max-autotune"},
        {"backend": "inductor"},
        {"backend": "cudagraphs"},
    ],
    ids=str,
)
def test_compile(options):
    def attend(x):
        with torch.cuda.device(x.device):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x) if x.is_cuda else x

    torch.compiler.reset()
    x = torch.randn(1, 2, 8, 16, device="cuda", dtype=torch.half, requires_grad=True)
    results = torch.compile(attend, fullgraph=True, **options)(x), attend(x)
    torch.testing.assert_close(*((out, *torch.autograd.grad(out.sum(), x)) for out in results), atol=2e-3, rtol=2e-3)


def test_compiled_flex_attention_can_be_captured():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    x = torch.randn(1, 2, 16, 16, device="cuda", requires_grad=True)
    mask, compiled = create_block_mask(lambda b, h, q, k: q >= k, 1, 1, 16, 16), torch.compile(flex_attention)

    def with_gradient(attend, **options):
        out = attend(x, x, x, **options)
        return out.detach(), *torch.autograd.grad(out.sum(), x)

    with_gradient(compiled, block_mask=mask)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = with_gradient(compiled, block_mask=mask)
    graph.replay()
    torch.testing.assert_close(results, with_gradient(torch.nn.functional.scaled_dot_product_attention, is_causal=True))


def test_torchscript_fuses_nothing():
    scripted = torch.jit.script(double_and_shift)
    assert [scripted(torch.ones(2, device="cuda")).tolist() for _ in range(4)] == [[3, 3]] * 4


def double_and_shift(x):
    return (x * 2 + 1).relu()


def test_nccls_class_and_splitting(tmp_path):
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    store = f"file://{tmp_path}/store"
    dist.init_process_group("nccl", store, rank=0, world_size=1, pg_options=options, device_id=torch.device(0))
    try:
        backend = dist.group.WORLD._get_backend(torch.device("cuda"))
        assert isinstance(backend, dist.ProcessGroupNCCL)
        assert (backend.name(), backend.options.is_high_priority_stream) == ("nccl", True)
        x = torch.ones(2, device="cuda")
        dist.all_reduce(x, group=dist.split_group(split_ranks=[[0]]))
        assert x.tolist() == [1, 1]
        with pytest.raises(ValueError, match="for each of 1 ranks"):
            dist.all_gather_into_tensor(torch.empty(3, device="cuda"), x)
    finally:
        dist.destroy_process_group()


def test_a_checkpoint_of_the_device_keel_loads():
    file = io.BytesIO()
    torch.save(torch.ones(2, device="cuda:1"), file, _use_new_zipfile_serialization=False)
    assert torch.load(io.BytesIO(file.getvalue().replace(b"cuda:1", b"keel:1"))).device == torch.device("cuda:1")
    assert pickle.loads(b"ctorch_keel._keel.amp\nGradScaler\n.") is torch.keel.amp.GradScaler
