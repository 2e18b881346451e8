"""Operators and kernels that other libraries register."""

import threading

import pytest
import torch
from support import assert_same, run_forked

kept = []


@torch.library.custom_op("keel_test::positives", mutates_args=(), device_types="cpu")
def positives(x: torch.Tensor) -> list[torch.Tensor]:
    kept.append((threading.current_thread(), x))
    return [torch.from_numpy(row.numpy()[row.numpy() > 0]) for row in x]


@torch.library.custom_op("keel_test::double_", mutates_args=("x",), device_types="cpu")
def double_(x: torch.Tensor) -> None:
    x.numpy()[...] *= 2


@torch.library.custom_op("keel_test::cube", mutates_args=(), device_types="cpu")
def cube(x: torch.Tensor) -> torch.Tensor:
    if x.isnan().any():
        raise ValueError("no NaN, please")
    return x**3


cube.register_autograd(
    lambda context, gradient: 3 * context.saved_tensors[0] ** 2 * gradient,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def test_a_python_kernel_runs_on_the_calling_thread_after_the_queued_work():
    for shift in (0, 2):
        torch.keel.sleep(0.01)
        x = torch.tensor([[-1.0, 1.0], [2.0, 3.0]])
        assert_same(positives(x.keel() - shift), positives(x - shift))
    assert {thread for thread, _ in kept} == {threading.current_thread()}


def test_an_argument_that_the_kernel_keeps_stays_valid():
    positives(torch.full((1, 64), 7.0, device="keel"))
    others = [torch.zeros(1, 64, device="keel") for _ in range(10)]
    assert sum(other.sum().item() for other in others) == 0
    assert kept[-1][1].sum() == 7 * 64


def test_a_kernel_writes_to_its_argument():
    x = torch.ones(2, 2, device="keel")
    double_(x[:, 1])
    assert x.tolist() == [[1, 2], [1, 2]]


def test_autograd_and_errors_pass_through():
    x = torch.tensor([2.0], device="keel", requires_grad=True)
    cube(x).backward()
    assert x.grad.item() == 12
    with pytest.raises(ValueError, match="no NaN"):
        cube(x.detach() * torch.nan)


def test_torchvision():
    ops = pytest.importorskip("torchvision.ops")
    boxes, scores = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 7, 7]]), torch.tensor([0.5, 0.9, 0.1])
    assert_same(ops.nms(boxes.keel(), scores.keel(), 0.5), ops.nms(boxes, scores, 0.5))


# PyTorch's impl_t_t registers a compiled kernel, which returns its argument.
KERNELS = """
import keel, pytest, torch
from torch.library import Library

def define(name, *cuda_kernels, key="CUDA"):
    libraries = [Library("mine", "FRAGMENT")]
    libraries[0].define(f"{name}(Tensor x) -> Tensor")
    libraries[0].impl(name, lambda x: x + 1, "CPU")
    for kernel in cuda_kernels:
        libraries.append(library := Library("mine", "IMPL"))
        if kernel == "compiled":
            library.m.impl_t_t(name, key)
        else:
            library.impl(name, kernel, key, allow_override=True)
    return libraries

def result_of(op):
    return op(torch.zeros(1, device="cuda")).item()

def python(x):
    return x.to_dense() + 100
"""


@pytest.mark.parametrize("when", ["before", "after"])
def test_cuda_kernels_in_python_run_and_compiled_ones_do_not(when):
    code = f"""
    if {when == "after"}:
        keel.activate(gpu="h100")

    @torch.library.custom_op("mine::both", mutates_args=(), device_types="cpu")
    def both(x: torch.Tensor) -> torch.Tensor:
        return x + 1
    both.register_kernel("cuda", python)

    @torch.library.custom_op("mine::only", mutates_args=(), device_types="cuda")
    def only(x: torch.Tensor) -> torch.Tensor:
        return x + 100

    kept = [define("plain", python), define("registered"), define("decorated"), define("compiled", "compiled")]
    kept += [define("under", python, "compiled"), define("sparse", python, key="SparseCUDA")]
    torch.library.register_kernel("mine::registered", "cuda", python)
    torch.library.impl("mine::decorated", "cuda")(python)
    over = define("over", "compiled", python)
    aten = Library("aten", "IMPL")
    aten.impl("cos", python, "CUDA")

    keel.activate(gpu="h100")
    mine = torch.ops.mine
    for op in (both, only, mine.plain, mine.registered, mine.decorated, mine.over, torch.cos):
        assert result_of(op) == 100, op
    assert result_of(lambda x: mine.sparse(x.to_sparse())) == 100
    assert result_of(mine.compiled) == result_of(mine.under) == 1
    over[-1]._destroy()
    aten._destroy()
    assert result_of(mine.over) == result_of(torch.cos) == 1
    """
    run_forked(code, prelude=KERNELS)


def test_a_compiled_kernel_that_was_fetched_before_the_activation_is_not_called():
    code = """
    kept = define("compiled", "compiled")
    kernel = torch.library.get_kernel("mine::compiled", "CUDA")
    keel.activate(gpu="h100")
    with pytest.raises(RuntimeError, match="invalidated"):
        kernel.call_boxed(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), torch.zeros(1, device="cuda"))
    """
    run_forked(code, prelude=KERNELS)
