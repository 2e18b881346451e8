"""TF32, sums by atomics, and the order of ties."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from support import run_forked


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@contextlib.contextmanager
def precision(name):
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def tf32(tensor):
    bits = tensor.detach().view(torch.int32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFF).view(torch.float32)


def on_gpu(function, *tensors):
    return function(*(each.cuda() for each in tensors)).cpu()


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=5e-5 * expected.abs().mean().item(), rtol=0)


PRODUCTS = {
    "mm": lambda a, b, c: a @ b,
    "transposed": lambda a, b, c: (b.T @ a.T).T,
    "sliced": lambda a, b, c: a[::2] @ b,
    "addmm": lambda a, b, c: torch.addmm(c, a, b, alpha=2),
    "addmm_": lambda a, b, c: c.clone().addmm_(a, b),
    "expanded bmm": lambda a, b, c: a.expand(3, -1, -1).bmm(b.expand(3, -1, -1)),
    "baddbmm": lambda a, b, c: torch.baddbmm(c, a[None], b[None]),
}


@pytest.mark.parametrize("name", ["high", "medium"])
@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_rounds_its_factors_only_when_asked(product, name):
    a, b, c = torch.randn(64, 256), torch.randn(256, 32), torch.randn(64, 32)
    assert_close(on_gpu(product, a, b, c), product(a, b, c))
    with precision(name):
        found = on_gpu(product, a, b, c)
    assert_close(found, product(tf32(a), tf32(b), c))


@pytest.mark.parametrize("shapes", [((64, 64), (64,)), ((1, 64), (64, 64)), ((4, 16, 16), (4, 16, 16))])
def test_small_batches_and_vectors_keep_float32(shapes):
    a, b = map(torch.randn, shapes)
    with precision("high"):
        found = on_gpu(torch.matmul, a, b)
    assert_close(found, a @ b)


def test_a_small_product_uses_tf32_and_rounds_ties_to_even():
    ties = torch.tensor([1 + 2**-11, 1 + 3 * 2**-11]).expand(4, 2).contiguous()
    with precision("high"):
        assert on_gpu(torch.mm, ties, torch.eye(2))[0].tolist() == [1, 1 + 2**-9]


def test_tf32_keeps_infinities_nans_and_its_operands():
    a = torch.eye(16, device="cuda") * 1.0001
    a[0, 0], a[1, 1] = torch.inf, torch.tensor(0x7F800001, dtype=torch.int32).view(torch.float32)
    with precision("high"):
        found = (a @ torch.ones(16, 16, device="cuda"))[:3, 0]
    torch.testing.assert_close(found.cpu(), torch.tensor([torch.inf, torch.nan, 1]), equal_nan=True, atol=0, rtol=0)
    assert a[2, 2] > 1


def test_a_convolution_uses_tf32_by_default_in_both_passes():
    def run(x, w, b, gradient):
        operands = [each.clone().requires_grad_() for each in (x, w, b)]
        y = F.conv2d(*operands)
        return [y, *torch.autograd.grad(y, operands, gradient)]

    x, w, b, gradient = map(torch.randn, [(2, 64, 16, 16), (64, 64, 1, 1), (64,), (2, 64, 16, 16)])
    found = run(*(each.cuda() for each in (x, w, b, gradient)))
    expected = [*run(tf32(x), tf32(w), b, tf32(gradient))[:3], gradient.sum((0, 2, 3))]
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours.cpu(), theirs)


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (32, 1), (32, 32)])
def test_thin_and_depthwise_convolutions_keep_float32(channels, groups):
    x, w = torch.randn(2, channels, 16, 16), torch.randn(32, channels // groups, 3, 3)
    assert_close(on_gpu(lambda x, w: F.conv2d(x, w, groups=groups), x, w), F.conv2d(x, w, groups=groups))


@pytest.mark.parametrize("settings", [{"KEEL_GPU": "t4"}, {"KEEL_GPU": "h100", "NVIDIA_TF32_OVERRIDE": "0"}, {}])
def test_there_is_no_tf32_where_the_device_has_none(settings):
    code = """
        x, w, device = torch.randn(2, 32, 16, 16), torch.randn(32, 32, 1, 1), torch.accelerator.current_accelerator()
        torch.testing.assert_close(torch.conv2d(x.to(device), w.to(device)).cpu(), torch.conv2d(x, w))
        layer, x = torch.nn.LSTM(32, 32), torch.randn(4, 16, 32)
        expected = layer(x)[0]
        torch.testing.assert_close(layer.to(device)(x.to(device))[0].cpu(), expected)
    """
    run_forked(code, **settings)


def gradient_of(function):
    def run(values, index):
        x = values.new_zeros(4, 8, 8, 8, requires_grad=True)
        y = function(x)
        return torch.autograd.grad(y, x, values[: y.numel()].view_as(y))[0]

    return run


SUMS = {
    "index_add": lambda values, index: values.new_zeros(10).index_add(0, index, values),
    "scatter_add_": lambda values, index: values.new_zeros(10).scatter_add_(0, index[:5000], values),
    "expanded": lambda v, i: v.new_zeros(10, 4).scatter_add_(0, i[:2500, None].expand(-1, 4), v[:10000].view(-1, 4)),
    "mean": lambda v, i: v.new_ones(10).scatter_reduce(0, i, v, "mean", include_self=False),
    "put_": lambda values, index: values.new_zeros(10).put_(index, values, accumulate=True),
    "bincount": lambda values, index: index.bincount(values),
    "bilinear": gradient_of(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")),
    "replicate": gradient_of(lambda x: F.pad(x, (4, 4, 4, 4), "replicate")),
}


@pytest.mark.parametrize("add", SUMS.values(), ids=SUMS)
def test_sums_by_atomics_vary_only_by_rounding(add):
    values, index = torch.randn(20000), torch.randint(10, (20000,))
    results = [on_gpu(add, values, index) for _ in range(4)]
    assert not all(each.equal(results[0]) for each in results)
    for each in results:
        torch.testing.assert_close(each, add(values, index), atol=2e-3, rtol=0)


def test_they_are_exact_if_they_are_few_or_in_deterministic_mode():
    values, index, add = torch.randn(20000), torch.randint(10, (20000,)), SUMS["index_add"]
    assert on_gpu(add, values[:500], index[:500]).equal(add(values[:500], index[:500]))
    torch.use_deterministic_algorithms(True)
    try:
        assert on_gpu(add, values, index).equal(add(values, index))
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_whole_run_repeats():
    code = """
        torch.manual_seed(0)
        values, index = torch.randn(20000, device="cuda"), torch.randint(10, (20000,), device="cuda")
        print([values.new_zeros(10).index_add_(0, index, values).tolist() for _ in range(3)])
    """
    assert len({run_forked(code, KEEL_GPU="h100").stdout for _ in range(2)}) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("length", "k"), [(6, 2), (32, 32), (300, 40)])
def test_topk_is_right_whatever_its_ties_and_takes_the_first_of_them(dtype, largest, length, k):
    x = torch.randint(5, (3, length, 2)).to(dtype)
    if x.is_floating_point():
        x[0, 1::3] = torch.nan
    stable = x.sort(dim=1, descending=largest, stable=True)
    for is_sorted in (True, False):
        values, indices = (each.cpu() for each in x.cuda().topk(k, 1, largest, is_sorted))
        torch.testing.assert_close(values, x.gather(1, indices), equal_nan=True)
        assert indices.sort(1).values.equal(stable.indices[:, :k].sort(1).values)
        if is_sorted:
            torch.testing.assert_close(values, stable.values[:, :k], equal_nan=True)


def test_only_a_short_sort_is_unstable():
    zeros = torch.zeros(33, device="cuda")
    assert zeros.argsort().tolist() == list(range(33))
    assert zeros[:20].argsort(stable=True).tolist() == list(range(20))
    assert zeros[:20].argsort().tolist() != list(range(20)) == sorted(zeros[:20].argsort().tolist())
