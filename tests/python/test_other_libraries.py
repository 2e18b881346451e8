"""Operators that are not ATen's and have only a CPU kernel."""

import threading

import pytest
import torch
from support import assert_same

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
