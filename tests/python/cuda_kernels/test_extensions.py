"""The ways in which PyTorch builds and loads CUDA code."""

import ctypes
import os
import shutil
import subprocess
import sys

import pytest
import standins
import torch
from cuda_sources import SOURCES, nvcc, pointer
from support import keel_run, run_python, write
from torch.utils import cpp_extension

import keel
from torch_keel._targets.cuda.extensions import toolkit

TOOLS = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    nvcc()
    with pytest.MonkeyPatch.context() as patches:
        patches.setenv("PATH", TOOLS)
        patches.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
        folder = str(tmp_path_factory.mktemp("own"))
        return cpp_extension.load("own", str(SOURCES / "extension.cu"), build_directory=folder, is_python_module=False)


@pytest.mark.usefixtures("path")
class TestLoaded:
    def test_it_runs_on_its_tensors_device(self):
        x = torch.arange(10_000.0, device="cuda:1")
        assert torch.equal(torch.ops.own.four_times(x), 4 * x)

    def test_it_asks_whether_a_tensor_overlaps_itself(self):
        x = torch.ones(3, device="cuda")
        assert [torch.ops.own.may_overlap(each) for each in (x, x.expand(2, 3))] == [False, True]

    def test_its_check_raises(self):
        with pytest.raises(
            torch.AcceleratorError, match=r"(?s)invalid (configuration )?argument.*cuda::twice.*no size may be zero"
        ):
            torch.ops.own.four_times(torch.empty(0, device="cuda"))

    def test_it_draws_from_the_generator_in_a_graph_too(self):
        torch.manual_seed(5)
        torch.ops.own.draw(y := torch.empty(2, dtype=torch.int64, device="cuda"))
        assert y.tolist() == [5, 0]
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            torch.ops.own.draw(y)
        graph.replay()
        graph.replay()
        assert y.tolist() == [5, 16]

    def test_a_refused_kernel_leaves_the_work_to_the_cpus(self):
        x = torch.ones(1, device="cuda")
        with pytest.raises(keel.Unsupported, match="cuBLAS"):
            torch.ops.own.with_cublas(x)
        torch.library.register_kernel("own::with_cublas", "cpu", torch.neg)
        assert torch.ops.own.with_cublas(x).item() == -1


def test_a_late_activation_comes_in_time_for_a_library(path):
    code = f"""
    import torch.utils.cpp_extension, keel
    keel.activate(gpu="h100")
    torch.ops.load_library({path!r})
    print(torch.ops.own.four_times(torch.ones(1, device="cuda")).item())
    """
    assert run_python(code, prelude="import torch\n").stdout == "4.0\n"


SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
flags = {"nvcc": ["-gencode", "arch=compute_80,code=sm_80"]}
extension = CUDAExtension("own", ["extension.cu"], extra_compile_args=flags)
setup(name="own", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


@pytest.mark.slow
def test_a_setup_script_that_names_no_ptx(tmp_path):
    nvcc()
    shutil.copy(SOURCES / "extension.cu", tmp_path)
    keel_run("--gpu=a100", write(tmp_path / "setup.py", SETUP), "build_ext", "--inplace", cwd=tmp_path, PATH=TOOLS)
    code = f"""
    torch.ops.load_library({str(next(tmp_path.glob("own*.so")))!r})
    print(torch.ops.own.four_times(torch.ones(1, device="cuda")).item())
    """
    assert run_python(code, KEEL_GPU="a100").stdout == "4.0\n"


def test_a_build_without_nvcc_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", TOOLS)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", None)
    with pytest.raises(keel.Unsupported, match=r"pip install .*cuda-toolkit") as raised:
        cpp_extension.load_inline("none", "", "__global__ void f() {}", build_directory=str(tmp_path))
    assert isinstance(raised.value, OSError)


@pytest.mark.skipif(not toolkit.library("libnvrtc.so") or not toolkit.home(), reason="it needs NVRTC")
def test_a_kernel_from_nvrtc_is_reported_with_its_source():
    source = "template <int N> __global__ void fill(int* x) {\n  x[threadIdx.x] = N;\n}"
    kernel, x = torch.cuda._compile_kernel(source, "fill<7>"), torch.zeros(3, dtype=torch.int32, device="cuda")
    kernel(block=(4, 1, 1), args=[x])
    assert x.tolist() == [7, 7, 7]
    (report,) = torch.keel.sanitizer.reports()
    torch.keel.sanitizer.clear()
    assert ".cu:2  x[threadIdx.x] = N;" in str(report)


@pytest.mark.skipif(not toolkit.library("libnvrtc.so") or not toolkit.home(), reason="it needs NVRTC")
def test_nvrtc_compiles_once_the_driver_is_loaded():
    program = """
import ctypes, torch
ctypes.CDLL("libcuda.so.1").cuIpcOpenMemHandle_v2  # Numba's is_available() does so.
x = torch.zeros(1, dtype=torch.int32, device="cuda")
torch.cuda._compile_kernel("__global__ void fill(int* x) { *x = 7; }", "fill")(args=[x])
print(x.item())
"""
    assert keel_run("--gpu", "h100", sys.executable, "-c", program).stdout == "7\n"


BY_HAND = b"""
.version 7.0
.target sm_80
.address_size 64
.global .u32 step = 3;
.entry count(.param .u64 given) {
  .reg .b64 %x; .reg .b32 %r;
  ld.param.u64 %x, [given];
  ld.global.u32 %r, [step];
  red.global.add.u32 [%x], %r;
}
"""


def test_the_driver_runs_ptx_that_needs_no_compiler():
    driver, x = ctypes.CDLL("libcuda.so.1"), torch.zeros(1, dtype=torch.int32, device="cuda")
    module, function, step = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), BY_HAND[:-3]) == 218
    assert driver.cuInit(0) == driver.cuModuleLoadData(ctypes.byref(module), BY_HAND) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, b"absent") == 500
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, b"count") == 0
    assert driver.cuModuleGetGlobal_v2(ctypes.byref(step), None, module, b"step") == 0
    address = pointer(x)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    assert driver.cuLaunchKernel(function, 2, 1, 1, 5, 1, 1, 0, None, arguments, None) == 0
    assert driver.cuMemsetD32_v2(step, 100, ctypes.c_size_t(1)) == 0
    assert driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    assert driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 65, 0, None, arguments, None) == 1
    assert x.item() == 130
    with pytest.raises(keel.Unsupported, match="machine code"):
        driver.cuModuleLoadData(ctypes.byref(module), b"\x7fELF")


@pytest.mark.parametrize(("oldest", "answer"), [(75, "CUDA 13 has dropped"), (80, "209")])
def test_only_a_library_that_lost_the_v100_with_cuda_13_is_excused(oldest, answer, tmp_path):
    source, binary = write(tmp_path / "a.cu", "__global__ void f() {}"), tmp_path / "a.fatbin"
    subprocess.run([nvcc(), "-fatbin", f"-arch=sm_{oldest}", source, "-o", binary], check=True)
    program = f"""
        torch.version.cuda = "13.0"
        keel.activate(gpu="v100")
        try:
            image = open({str(binary)!r}, "rb").read()
            print(ctypes.CDLL("libcuda.so.1").cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), image))
        except keel.Unsupported as error:
            print(error)
    """
    assert run_python(program, prelude="import ctypes, keel, torch\n").stdout.startswith(answer)


@pytest.mark.parametrize("early", ["", "ctypes.CDLL('libcuda.so.1')"], ids=["later", "before"])
def test_a_machines_own_driver_gets_no_calls(early):
    program = f"""
        import ctypes, keel
        {early}
        keel.activate(gpu="t4")
        import torch
        name = ctypes.create_string_buffer(64)
        ctypes.CDLL("libcuda.so.1").cuDeviceGetName(name, 64, 0)
        print(name.value.decode(), "standins" in open("/proc/self/maps").read())
    """
    result = run_python(program, LD_LIBRARY_PATH=standins.variables_for("cuda")["LD_LIBRARY_PATH"], prelude="")
    assert result.stdout == "Tesla T4 True\n"
