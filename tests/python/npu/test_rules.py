"""What an NPU refuses, changes or leaves to the CPU."""

import warnings

import pytest
import torch
import torch_npu  # noqa: F401
from torch.nn import functional as F

from keel import Unsupported


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


@pytest.mark.parametrize(
    ("call", "refused", "name"),
    [
        (lambda x: x @ x, torch.float64, "DT_DOUBLE"),
        (lambda x: torch.bmm(x[None], x[None]), torch.int32, "DT_INT32"),
        (lambda x: F.linear(x, x), torch.int64, "DT_INT64"),
        (lambda x: F.conv1d(x[None], x[..., None]), torch.float64, "DT_DOUBLE"),
        (F.gelu, torch.float64, "DT_DOUBLE"),
        (lambda x: x[torch.tensor([0]).npu()], torch.complex128, "DT_COMPLEX128"),
    ],
)
def test_a_type_that_cann_does_not_list_is_refused_each_time(call, refused, name):
    call(ones(2, 2))
    for _ in range(2):
        with pytest.raises(RuntimeError, match=name):
            call(ones(2, 2, dtype=refused))


def test_a_tensor_may_have_nine_dimensions_and_an_operator_eight():
    assert (ones(*[2] * 8) * 2).sum() == 512
    nine = ones(*[2] * 9)
    assert nine.view(-1).sum() == 512
    with pytest.raises(RuntimeError, match="8 dimensions"):
        nine + nine


def test_channels_last_is_refused_and_results_are_contiguous():
    x = ones(2, 3, 4, 5)
    for call in (x.contiguous, x.to, lambda **format: torch.empty(x.shape, device="npu", **format)):
        with pytest.raises(RuntimeError, match=r"(?i)contiguous"):
            call(memory_format=torch.channels_last)
    assert x.permute(0, 2, 3, 1).sin().is_contiguous()


@pytest.mark.filterwarnings("ignore:Device do not support double")
def test_only_a_cast_on_the_device_makes_float32_of_float64():
    assert ones(2).double().dtype == torch.float32
    assert ones(2, dtype=torch.float64).dtype == ones(2).to("cpu", torch.float64).dtype == torch.float64


def test_an_operator_without_a_kernel_warns_once_or_is_refused(monkeypatch):
    with pytest.warns(UserWarning, match="special_bessel_j0.* will fall back to run on the CPU"):
        assert torch.special.bessel_j0(ones(1) * 0).item() == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        torch.special.bessel_j0(ones(1))
    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    with pytest.raises(RuntimeError, match="CPU fallback is disabled"):
        torch.special.bessel_j0(ones(1))


def test_a_models_step_needs_no_fallback(monkeypatch):
    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    model = torch.nn.TransformerEncoderLayer(16, 2, 32).npu()
    optimizer = torch.optim.AdamW(model.parameters())
    with torch.autocast("npu", torch.bfloat16):
        loss = F.cross_entropy(model(ones(4, 16)), torch.arange(4).npu())
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    assert loss.isfinite()


def test_autocast_has_torch_npus_lists():
    with torch.autocast("npu", torch.float16):
        x = ones(2, 2)
        assert ((x @ x).dtype, x.half().softmax(0).dtype) == (torch.float16, torch.float32)
        assert torch.linalg.vecdot(x, x).dtype == torch.float32  # CUDA's lists lower it.


def test_a_triton_kernel_is_unsupported():
    triton = pytest.importorskip("triton")

    @triton.jit
    def nothing(pointer):
        pass

    with pytest.raises(Unsupported, match="Triton kernel under --npu"):
        nothing[(1,)](ones(1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x[None], 2),
        lambda x: F.max_pool3d(x.expand(1, 2, -1, -1), 2),
        lambda x: x.renorm(2, 0, 1.0),
        lambda x: torch.cdist(x.half(), x.half() + 1).float(),
        lambda x: F.avg_pool3d(x.half().expand(1, 2, -1, -1), 2).float(),
        lambda x: x.bfloat16().scatter_reduce(0, x.long() * 0, x.bfloat16(), "amax").float(),
    ],
)
def test_what_the_chip_takes_is_taken_though_the_cpus_way_differs(function):
    x = torch.arange(16.0).view(4, 4).npu().requires_grad_()
    function(x).sum().backward()
    assert x.grad.isfinite().all()


def test_a_histogram_of_integers():
    assert torch.tensor([0, 3, 3], dtype=torch.int32).npu().histc(4, 0, 3).tolist() == [1, 0, 0, 2]
