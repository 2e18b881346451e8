"""Triton's kernels."""

import pytest
import torch

import keel

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
libdevice = pytest.importorskip("triton.language.extra.libdevice")


@triton.jit
def square(x):
    return x * x


@triton.jit
def norm(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    x = tl.load(source + offsets, columns < width, other=0.0)
    scale = libdevice.rsqrt(tl.sum(square(x).to(tl.float32)) / width)
    tl.store(target + offsets, x * scale + 0.5, columns < width)


@triton.jit
def fill(target, start, BLOCK: tl.constexpr):
    tl.store(target + start + tl.arange(0, BLOCK), 1.0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_kernel_runs_after_the_work_before_it(dtype):
    torch.cuda._sleep(20_000_000)
    x = torch.randn(3, 20, device="cuda", dtype=dtype)
    y = torch.empty_like(x)
    norm[(3,)](x, y, 20, BLOCK=32, num_warps=2)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, (20,)) + 0.5, atol=2e-2, rtol=2e-2)


@pytest.mark.parametrize(("start", "races"), [(8, 0), (4, 1)])
def test_the_sanitizer_sees_only_the_bytes_that_it_touches(start, races):
    x = torch.zeros(16, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        fill[(1,)](x, start, BLOCK=8)
    x[:8].sum()
    reports = torch.keel.sanitizer.reports()
    torch.keel.sanitizer.clear()
    assert [(report.first.op, report.first.place.file) for report in reports] == [("triton::fill", __file__)] * races


def test_autotuning_picks_a_configuration():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (4, 8, 16)], key=[])(fill)
    x = torch.zeros(16, device="cuda")
    tuned[lambda meta: (1,)](x, 0)
    assert tuned.best_config.kwargs == {"BLOCK": 4}
    assert x[:4].all()


def test_a_cpu_tensor_is_refused():
    with pytest.raises(ValueError, match=r"Pointer argument \(at 0\) cannot be accessed from Triton"):
        fill[(1,)](torch.zeros(8), 0, BLOCK=8)


def test_a_wild_store_is_an_error_and_no_crash():
    with pytest.raises(torch.AcceleratorError, match="illegal memory access"):
        fill[(1,)](torch.zeros(8, device="cuda"), 1 << 40, BLOCK=8)


def test_a_kernel_can_be_captured_and_compiled():
    def filled():
        x = torch.zeros(8, device="cuda")
        fill[(1,)](x, 0, BLOCK=4)
        return x * 2

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = filled()
    graph.replay()
    assert out.tolist() == torch.compile(filled, fullgraph=True)().tolist() == [2] * 4 + [0] * 4


@triton.jit
def assembled(target):
    x = tl.load(target + tl.arange(0, 4))
    tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


def test_assembly_is_unsupported():
    with pytest.raises(keel.Unsupported, match="'assembled'"):
        assembled[(1,)](torch.zeros(4, device="cuda"))
