"""Products in float16 are float32's, rounded once."""

import pytest
import torch
from support import assert_same
from torch.nn import functional as F

A, B, C = (40, 50), (50, 30), (40, 30)

PRODUCTS = {
    "mm": (torch.mm, A, B),
    "transposed": (lambda a, b: a.t() @ b, A, C),
    "out": (lambda a, b: torch.mm(a, b, out=a.new_empty(0)), A, B),
    "strided out": (lambda a, b: torch.mm(a, b, out=a.new_zeros(40, 60)[:, ::2]), A, B),
    "addmm_": (lambda c, a, b: c.clone().addmm_(a, b, beta=0.5, alpha=2), C, A, B),
    "bias": (F.linear, A, (30, 50), (30,)),
    "expanded": (lambda a, b: torch.bmm(a, b.expand(3, -1, -1)), (3, *A), B),
    "baddbmm": (torch.baddbmm, C, (3, *A), (3, *B)),
    "convolution": (F.conv2d, (2, 8, 12, 12), (4, 8, 3, 3), (4,)),
    "attention": (F.scaled_dot_product_attention, *[(2, 2, 20, 16)] * 3),
}


def halves(*shapes):
    return [torch.randn(shape).half() for shape in shapes]


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_rounded_once(name):
    function, *shapes = PRODUCTS[name]
    tensors = halves(*shapes)
    expected = function(*[tensor.float() for tensor in tensors]).half()
    for _ in range(3):
        assert_same(function(*[tensor.to("keel") for tensor in tensors]), expected)


@pytest.mark.parametrize("name", ["convolution", "attention"])
def test_gradients(name):
    function, *shapes = PRODUCTS[name]
    tensors = halves(*shapes)

    def gradients(*place):
        inputs = [tensor.to(*place).requires_grad_() for tensor in tensors]
        return [each.half() for each in torch.autograd.grad(function(*inputs).sum(), inputs)]

    assert_same(gradients("keel"), gradients(torch.float32), atol=2e-3, rtol=2e-3)


def test_overflow_shows_in_the_result_and_not_on_the_way():
    large = torch.full((64, 64), 200.0, dtype=torch.half, device="keel")
    assert (large @ large).isinf().all()
    assert not (large @ torch.cat([large[:32], -large[32:]])).any()


def test_mixed_types_are_still_refused():
    a, b = (tensor.to("keel") for tensor in halves(A, B))
    with pytest.raises(RuntimeError, match="same dtype"):
        a @ b.float()
    with pytest.raises(RuntimeError, match="dtype"):
        torch.mm(a, b, out=torch.empty(C, device="keel"))


def test_each_of_several_out_tensors_is_written():
    def gradients(device):
        torch.manual_seed(0)
        operands = [
            torch.randint(2, shape).half().to(device) for shape in ((2, 4, 14, 14), (2, 4, 16, 16), (4, 4, 3, 3))
        ]
        outs = {f"out{index}": operands[0].new_empty(0) for index in range(3)}
        options = [4], [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True] * 3
        torch.ops.aten.convolution_backward.out(*operands, *options, **outs)
        return [out.cpu() for out in outs.values()]

    torch.testing.assert_close(gradients("keel"), gradients("cpu"))
