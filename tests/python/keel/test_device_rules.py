"""What CUDA refuses, Keel refuses."""

import pytest
import torch
from support import assert_same
from torch import nn
from torch.nn import functional as F

MIXED = {
    "add": lambda x, other: x + other,
    "reversed": lambda x, other: other + x,
    "in place": lambda x, other: other.add_(x),
    "out": lambda x, other: torch.neg(x, out=other),
    "matmul": lambda x, other: x @ other,
    "list": lambda x, other: torch.cat([x, other]),
    "where": lambda x, other: torch.where(x > 0, x, other),
    "embedding": lambda x, other: F.embedding(other.long(), x),
    "loss": lambda x, other: F.cross_entropy(x, other[0].long()),
    "convolution": lambda x, other: F.conv1d(x[None], other[None]),
    "mask": lambda x, other: x.masked_fill(other > 0, 1),
    "foreach": lambda x, other: torch._foreach_add([x], [other]),
}


@pytest.mark.parametrize("elsewhere", ["cpu", "keel:1"])
@pytest.mark.parametrize("operation", MIXED.values(), ids=MIXED)
def test_mixing_devices_is_refused_even_when_a_plan_exists(operation, elsewhere):
    x = torch.ones(2, 2, device="keel")
    operation(x, x.clone())
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        operation(x, torch.ones(2, 2, device=elsewhere))


def test_a_model_left_on_the_cpu_is_refused():
    with pytest.raises(RuntimeError, match=r"keel:0 and cpu.*aten::addmm"):
        nn.Linear(2, 2)(torch.ones(1, 2, device="keel"))


def test_a_cpu_scalar_may_be_read_but_not_written():
    x, scalar = torch.ones(2, device="keel"), torch.tensor(3.0)
    assert_same((x * scalar, scalar - x, x.clone().fill_(scalar)), tuple(torch.full((2,), v) for v in (3.0, 2.0, 3.0)))
    with pytest.raises(RuntimeError, match="same device"):
        scalar.add_(x[0])
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.tensor(1.0, device="keel:1")


def test_indices_may_be_on_the_cpu_but_a_cpu_tensor_takes_no_device_indices():
    x = torch.arange(4.0, device="keel")
    x[torch.tensor([True, False, False, False])] = 9
    assert x[torch.tensor([3, 0])].tolist() == x[[3, 0]].tolist() == [3, 9]
    with pytest.raises(RuntimeError, match="indices should be either on cpu or on the same device"):
        torch.arange(4.0)[torch.tensor([1], device="keel")]


def test_numpy_needs_a_copy_to_the_cpu():
    with pytest.raises(TypeError, match=r"can't convert keel:0 device type tensor to numpy. Use Tensor.cpu\(\)"):
        torch.ones(1, device="keel").numpy()


@pytest.mark.parametrize(("device", "generator"), [("keel", "cpu"), ("cpu", "keel")])
@pytest.mark.parametrize("draw", [torch.randn, torch.randperm])
def test_a_generator_of_another_device_type_is_refused(draw, device, generator):
    with pytest.raises(RuntimeError, match=f"Expected a '{device}' device type for generator but found '{generator}'"):
        draw(3, device=device, generator=torch.Generator(generator))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: torch.quantize_per_tensor(x.cpu(), 0.1, 0, torch.qint8).to("keel"),
        lambda x: x.to_mkldnn(),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_quantized_and_onednn_tensors_are_a_clear_error(use):
    with pytest.raises(NotImplementedError, match="no quantized or oneDNN tensors"):
        use(torch.eye(2, device="keel"))


def test_an_operator_with_no_cpu_kernel_is_a_clear_error():
    with pytest.raises(NotImplementedError, match="aten::batch_norm_stats is not available"):
        torch.batch_norm_stats(torch.ones(2, 2, device="keel"), 1e-5)
