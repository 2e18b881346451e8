"""CUDA's runtime as a library's host code calls it, and CUB's algorithms on top."""

import ctypes

import pytest
import torch
from cuda_sources import SOURCES, pointer, shared_library
from support import write

import keel

# CUDA 13 has no code of its own for a launch of wrong sizes.
WRONG_SIZES = 1 if torch.version.cuda.startswith("13") else 9


@pytest.fixture(scope="module")
def library():
    return ctypes.CDLL(shared_library(SOURCES / "library.cu", "-cudart=shared", "-arch=sm_90"))


def stream():
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


ALGORITHMS = {
    "sum": lambda x: x.sum(0, keepdim=True),
    "scan": lambda x: x.cumsum(0),
    "sort": lambda x: x.sort().values,
    "merge_sort": lambda x: x.sort().values,
    "positives": lambda x: x[x > 0],
}


@pytest.mark.parametrize("size", [100, 30_011])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_cubs_device_algorithms(library, name, size):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randint(-99, 99, (size,), device="cuda").float()
        y, expected = torch.empty_like(x), ALGORITHMS[name](x)
        assert getattr(library, name)(pointer(x), pointer(y), size, stream()) == 0
        assert torch.equal(y[: len(expected)], expected)


def test_cubs_block_algorithms(library):
    x = torch.randint(-99, 99, (301,), dtype=torch.int32, device="cuda")
    assert library.sorted_sums(pointer(x), pointer(y := torch.empty_like(x)), 301) == 0
    assert y.tolist() == x.sort().values.cumsum(0).tolist()


def test_memory_variables_and_a_stream_of_its_own(library):
    host = torch.ones(4)
    assert [library.scale_on_own_stream(pointer(host), 4) for _ in range(2)] == [7, 14]
    assert host.tolist() == [4, 9, 4, 0]


def test_a_cooperative_launch(library):
    x = torch.arange(5 * 64, dtype=torch.int32, device="cuda")
    expected = x.roll(-1).view(-1, 4).sum(1).repeat_interleave(4)
    assert library.rotate_together(pointer(x), 5) == 0
    assert torch.equal(x, expected)
    assert library.rotate_together(pointer(x), 10**4) == 720


@pytest.mark.parametrize(
    ("is_hungry", "z", "threads", "shared", "allowed", "code"),
    [
        (0, 65535, 1, 0, 0, 0),
        (0, 65536, 1, 0, 0, WRONG_SIZES),
        (0, 0, 1, 0, 0, WRONG_SIZES),
        (0, 1, 1025, 0, 0, WRONG_SIZES),
        (0, 1, 257, 0, 0, 1),
        (0, 1, 1, 49153, 49152, 1),
        (0, 1, 1, 200_000, 200_000, 0),
        (0, 1, 1, 0, 300_000, 1),
        (1, 1, 512, 0, 0, 0),
        (1, 1, 1024, 0, 0, 701),
    ],
)
def test_the_limits_of_a_launch(library, is_hungry, z, threads, shared, allowed, code):
    x = torch.zeros(200, device="cuda")
    assert library.launch(pointer(x), is_hungry, z, threads, shared, allowed, stream(), 1) == code


def test_a_stream_of_another_device(library):
    x = torch.zeros(1, device="cuda")
    assert library.launch(pointer(x), 0, 1, 1, 0, 0, ctypes.c_void_p(torch.cuda.Stream(1).cuda_stream), 1) == 400


def test_pytorchs_next_kernel_finds_an_error_that_was_not_checked(library):
    x = torch.zeros(1, device="cuda")
    library.launch(pointer(x), 0, 70_000, 1, 0, 0, stream(), 0)
    assert x.cpu() == 0
    with pytest.raises(torch.AcceleratorError, match=r"(?s)invalid .*argument.*bounded.*70000.*test_runtime.py"):
        x + 1
    assert x + 1 == 1


def test_a_pointer_to_an_arrays_end_is_not_taken_for_its_neighbour(library):
    with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        x, y = torch.arange(128.0, device="cuda"), torch.empty(128, device="cuda")
    assert y.data_ptr() == x.data_ptr() + x.nbytes
    assert library.reverse(pointer(y), pointer(y), 128) == 0
    assert torch.equal(y, x.flip(0))


def test_a_graph_replays_a_launch(library):
    x, y = torch.zeros(2, 5000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        assert library.scan(pointer(x), pointer(y), 5000, stream()) == 0
    assert not y.any()
    x.fill_(2)
    graph.replay()
    assert y[-1] == 10_000


def test_the_clock_counts_a_kernels_bytes(library):
    def milliseconds(size):
        x, y = torch.zeros(size, device="cuda"), torch.zeros(1, device="cuda")
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        start.record()
        library.sum(pointer(x), pointer(y), size, stream())
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    assert 100e6 / 3.35e9 < milliseconds(25_000_000) < 3 * 100e6 / 3.35e9


def test_a_devices_properties(library):
    assert library.multiprocessors(1) == torch.cuda.get_device_properties(1).multi_processor_count


def test_what_keel_lacks_is_refused_though_nothing_checks(library):
    with pytest.raises(keel.Unsupported, match=r"(?s)'textured', which uses the instruction tex\..*library.cu:\d+"):
        library.sample_a_texture(pointer(torch.zeros(1, device="cuda")))
    with pytest.raises(keel.Unsupported, match="cudaGraphCreate needs a real GPU"):
        library.make_a_graph()


TINY = """
__global__ void set(float* x) { *x = 1; }
extern "C" int launch(float* x) { set<<<1, 1>>>(x); return cudaGetLastError(); }
"""


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        ("-cudart=shared -gencode=arch=compute_90,code=sm_90", r"only machine code.*9\.0\+PTX"),
        pytest.param("-cudart=static -arch=sm_90", "-cudart shared", marks=pytest.mark.slow),
        pytest.param("-cudart=shared -arch=sm_100", 209, marks=pytest.mark.slow),
        ("-cudart=shared -gencode=arch=compute_75,code=compute_75 -Xfatbin=-compress-mode=speed", 0),
    ],
)
def test_a_library_runs_if_it_has_ptx_and_the_gpu_could_run_it(tmp_path, flags, outcome):
    tiny = ctypes.CDLL(shared_library(write(tmp_path / "tiny.cu", TINY), *flags.split()))
    x = torch.zeros(1, device="cuda")
    if isinstance(outcome, str):
        with pytest.raises(keel.Unsupported, match=outcome):
            tiny.launch(pointer(x))
    else:
        assert (tiny.launch(pointer(x)), x.item()) == (outcome, outcome == 0)
