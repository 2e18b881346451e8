"""Tensors of every kind, and the autograd features built on them."""

import pytest
import torch
from support import assert_same, blocked
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def on_both(program, *inputs, **tolerances):
    """The program gives the CPU's results, with no plans and with them."""
    for _ in range(2):
        assert_same(program(*(x.to("keel") for x in inputs)), program(*(x.clone() for x in inputs)), **tolerances)


def test_resizing_keeps_the_values_in_stream_order():
    x = torch.zeros(3, device="keel")
    with blocked():
        x.add_(5).resize_(1000)[3:].fill_(1)
        x.resize_(2, 2)
    assert x.tolist() == [[5, 5], [5, 1]]
    assert x.resize_(1, 2, 3, 3, memory_format=torch.channels_last).stride() == (18, 1, 6, 2)


def test_set_shares_and_drops_storage():
    x, y = torch.arange(6.0, device="keel"), torch.empty(0, device="keel")
    assert y.set_(x).is_set_to(x)
    assert y.set_(x.untyped_storage(), 1, (2,), (3,)).tolist() == [1, 4]
    assert y.set_(x.untyped_storage()).shape == (6,)
    assert y.set_().untyped_storage().nbytes() == 0
    with pytest.raises(RuntimeError, match="different device"):
        y.set_(torch.ones(1).untyped_storage())


def test_a_storage_can_be_emptied_and_refilled_as_fsdp_does():
    x = torch.ones(256, device="keel:1")
    before = torch.keel.memory_allocated(1)
    x.untyped_storage().resize_(0)
    assert torch.keel.memory_allocated(1) == before - 1024
    for use in (lambda: x + 1, x.cpu, lambda: x.flip(0)):
        with pytest.raises(RuntimeError, match="storage"):
            use()
    x.untyped_storage().resize_(1024)
    assert x.fill_(2).sum().item() == 512


def test_an_out_tensor_of_the_wrong_shape_is_resized_with_a_warning_every_time():
    for _ in range(2):
        out = torch.zeros(2, device="keel")
        with pytest.warns(UserWarning, match="was resized"):
            torch.add(torch.ones(3, 3, device="keel"), 1, out=out)
        assert_same(out, torch.full((3, 3), 2.0))


def test_conjugate_and_negative_views():
    z = torch.randn(3, 3, dtype=torch.complex64)
    on_both(lambda z: (z @ z, z.conj() @ z, z.mH @ z, z.conj().imag + 1, z.conj().sum(), torch.fft.fft(z.conj())), z)


def test_channels_last_is_kept():
    x = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)

    def program(x):
        y = F.max_pool2d(F.conv2d(x, x[:, :, :3, :3]).relu() + 1, 2)
        assert y.is_contiguous(memory_format=torch.channels_last)
        return y

    on_both(program, x)


@pytest.mark.parametrize("dtype", [torch.float, torch.cfloat], ids=str)
def test_zero_tensors_which_have_no_memory(dtype):
    def program(x):
        z = torch._efficientzerotensor(3, dtype=dtype, device=x.device)
        arithmetic = z + x, x - z, z * x, z / x, z + 1, -z, z.exp(), torch.linalg.cross(z, x), x.clone().add_(z)
        products = z @ x, x.conj() @ z, x.vdot(z), z.conj().vdot(x.conj()), z.outer(x) @ x
        questions = z == 0, z != x, z.isfinite(), z.norm(), z.sum(), z.count_nonzero(), torch.where(x == 0, x, z)
        moves = z[1:], z.view(1, 3).t(), z.unfold(0, 2, 1), torch.cat([z, x]), z.cpu().to(x.device), z.to(torch.cdouble)
        assert z[0].item() == 0
        assert z.equal(torch.zeros_like(x))
        return [each.clone() for each in (*arithmetic, *products, *questions, *moves)]

    on_both(program, torch.randn(3, dtype=dtype))


def test_forward_mode_with_a_tangent_for_one_operand():
    on_both(lambda x, y: torch.func.jvp(lambda x: x.dot(y) + (x * y).sum(), (x,), (y,)), torch.ones(3), torch.ones(3))


def test_empty_and_zero_dimensional_tensors():
    on_both(
        lambda x, s: (x.sum(0), x.t() @ x, x + s, s.exp(), torch.cat([x, x]), x.relu()),
        torch.ones(0, 3),
        torch.tensor(2.0),
    )


def test_promotion_tells_numbers_from_scalar_tensors():
    def program(x):
        return x + 1, x + 1.5, x + True, x + torch.tensor(1.5, dtype=torch.float64), x / 2, x * 1j, x.half() * 1e-3

    on_both(program, torch.arange(3, dtype=torch.int16))


def test_a_default_dtype_that_is_set_back_at_once_still_decides():
    x = torch.tensor([1, 2**40 + 1], device="keel")
    torch.keel.sleep(0.05)
    torch.set_default_dtype(torch.float64)
    try:
        result, expected = x / 3, torch.tensor([1, 2**40 + 1]) / 3
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(result, expected)


def test_copy_on_write_clones():
    x = torch.ones(4, device="keel")
    clone = x._lazy_clone()
    x.add_(1)
    assert (x.tolist(), clone.tolist()) == ([2] * 4, [1] * 4)


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="keel").isnan().all()
        assert (torch.ones(2, device="keel") + 1).resize_(3).isnan().tolist() == [False, False, True]
    finally:
        torch.use_deterministic_algorithms(False)


def test_double_backward():
    def program(x, weight):
        x.requires_grad_(), weight.requires_grad_()
        y = F.layer_norm(F.silu(F.conv2d(x, weight)), (3,))
        (gradient,) = torch.autograd.grad(F.mish(y).sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), weight)

    on_both(program, torch.randn(2, 2, 5, 5), torch.randn(3, 2, 3, 3), rtol=1e-3, atol=1e-3)


def test_function_transforms():
    def loss(weight, x):
        return (x @ weight).tanh().sum()

    def program(weight, x):
        per_sample = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(weight, x)
        return per_sample, torch.func.hessian(loss)(weight, x), torch.func.jvp(loss, (weight, x), (weight, x))

    on_both(program, torch.randn(3, 2), torch.randn(4, 3))


def test_inference_mode_shares_plans_with_ordinary_calls():
    def program(x):
        with torch.inference_mode():
            inferred = F.layer_norm(x @ x, (3,)).add_(1)
            assert inferred.is_inference()
        ordinary = F.layer_norm(x @ x, (3,))
        assert not ordinary.is_inference()
        return inferred, ordinary

    on_both(program, torch.randn(3, 3))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(reentrant):
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8)).keel()

    def gradient(run):
        torch.manual_seed(1)
        x = torch.ones(4, 8, device="keel", requires_grad=True)
        run(x).sum().backward()
        return x.grad

    assert torch.equal(gradient(lambda x: checkpoint(model, x, use_reentrant=reentrant)), gradient(model))


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
@pytest.mark.filterwarnings("ignore")
def test_nested_tensors(layout):
    def program(a, b):
        nested = torch.nested.nested_tensor([a, b], layout=layout)
        return (F.linear(nested, a).relu_() + 1).to_padded_tensor(0), nested.unbind(), nested.cpu().to(a.device)[1]

    on_both(program, torch.randn(2, 4), torch.randn(3, 4))


def test_the_private_unique_has_the_shape_that_its_values_give():
    assert torch._unique(torch.tensor([3, 1, 3, 2], device="keel"))[0].tolist() == [1, 2, 3]
