"""Elementwise results that are not the CPU's. The GPU's record has the plain forms' bits: see docs/fidelity.md."""

import math

import pytest
import torch

INT32, INT64 = torch.iinfo(torch.int32), torch.iinfo(torch.int64)


def test_a_float_beyond_an_integers_range_stops_at_its_end():
    x = torch.tensor([math.inf, -math.inf, 1e30, 2.9, math.nan], device="cuda")
    assert x.int().tolist() == [INT32.max, INT32.min, INT32.max, 2, 0]
    assert x.long().tolist() == [INT64.max, INT64.min, INT64.max, 2, INT64.min]
    strided = torch.zeros(2, 10, dtype=torch.int32, device="cuda")[:, ::2]
    assert strided.copy_(x).tolist() == [x.int().tolist()] * 2
    table = torch.arange(4, device="cuda")
    assert table[x[:4].long().clamp(max=3)[::2]].tolist() == [3, 3]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_each_form_of_a_quotient_by_a_number_is_a_product(dtype):
    x = torch.arange(256, dtype=dtype).view(16, 16).T
    wide = x.to(torch.promote_types(dtype, torch.float32))
    expected, there = (wide * (1 / wide.new_tensor(255))).to(dtype), x.cuda()
    assert dtype == torch.float16 or not expected.equal(x / 255)
    forms = [there / 255, there / torch.tensor(255.0), torch.div(there, 255, out=there.new_empty(0))]
    assert all(each.cpu().equal(expected) for each in [*forms, there.clone().div_(255)])
    assert (there / torch.tensor(255.0, device="cuda")).cpu().equal(x / 255)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_number_in_a_16_bit_sum_is_not_rounded_first(dtype):
    x = torch.linspace(-3, 3, 999).to(dtype)
    there = x.cuda()
    assert (there + 0.3).cpu().equal((x.float() + 0.3).to(dtype))
    assert there.clone().sub_(0.3).cpu().equal((x.float() - 0.3).to(dtype))
    assert torch.zeros_like(there).sub_(there * 1e4, alpha=1e-8).count_nonzero() > 900
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch.add(there, there, alpha=0.3, out=there.long())


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_dividing_the_least_integer_by_minus_one_wraps(dtype):
    least = torch.iinfo(dtype).min
    x = torch.tensor([least, 7], dtype=dtype, device="cuda")
    for divisor in (-1, torch.full_like(x, -1)):
        assert (x // divisor).tolist() == x.div(divisor, rounding_mode="trunc").tolist() == [least, -7]
        assert (x % divisor).tolist() == x.fmod(divisor).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_so_does_its_least_common_multiple(dtype):
    least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = torch.tensor([least, least, least, most, 4], dtype=dtype, device="cuda")
    y = torch.tensor([most, 6, 0, least, 6], dtype=dtype, device="cuda")
    for result in (x.lcm(y), x.clone().lcm_(y), torch.lcm(x, y, out=torch.empty_like(x))):
        assert result.tolist() == [least, least, 0, least, 12]
    assert x.lcm(y.new_tensor(most)).tolist() == [least, least, least, most, 4]


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_can_be_moved(dtype):
    x, back = torch.arange(4, device="cuda").to(dtype), torch.arange(3, -1, -1, device="cuda")
    shuffled = torch.pixel_shuffle(x.flip(0).view(1, 4, 1, 1), 2).flatten()
    for moved in (shuffled, x.gather(0, back), x.scatter(0, back, x), x.clone().scatter_(0, back, x)):
        assert (moved.dtype, moved.float().tolist()) == (dtype, [3, 2, 1, 0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_gradient_of_a_repeated_index_does_not_stall(dtype):
    x = torch.ones(2, 4, dtype=dtype, device="cuda", requires_grad=True)
    x[torch.zeros(4096, dtype=torch.long, device="cuda")].sum().backward()
    assert x.grad.tolist() == [[4096] * 4, [0] * 4]


def test_a_product_of_halves_does_not_overflow_on_the_way():
    x = torch.tensor([[1024, 1024, 2**-10]], dtype=torch.float16, device="cuda")
    assert x.prod(1) == 1024
    assert x[:, :2].prod(dtype=torch.float32) == 2**20


COUNTS = {
    "scatter_add": lambda x, index, ones: x.scatter_add(0, index, ones),
    "scatter_add_": lambda x, index, ones: x.scatter_add_(0, index.int(), ones),
    "scatter_add into": lambda x, index, ones: torch.scatter_add(x, 0, index, ones, out=x.new_empty(0)),
    "scatter_reduce": lambda x, index, ones: (x + 9).scatter_reduce(0, index, ones, "sum", include_self=False),
    "index_add": lambda x, index, ones: x.index_add(0, index[:, 0], ones),
    "index_add of columns": lambda x, index, ones: x.T.index_add(1, index[:, 0], ones.T.contiguous()).T,
    "gather's gradient": lambda x, index, ones: torch.autograd.grad(x.requires_grad_().gather(0, index), x, ones)[0],
    "cumsum": lambda x, index, ones: ones.cumsum(0)[[-1]],
}


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float16, 2048), (torch.bfloat16, 256)])
@pytest.mark.parametrize("count", [300, 4096])
@pytest.mark.parametrize("name", COUNTS)
def test_a_sum_in_16_bits_stalls(name, count, dtype, limit):
    ones = torch.ones(count, 2, dtype=dtype, device="cuda")
    sums = COUNTS[name](ones.new_zeros(1, 2), torch.zeros_like(ones, dtype=torch.long), ones)
    assert sums.tolist() == [[min(count, limit)] * 2]


@pytest.mark.parametrize(("width", "total"), [(1, 2048), (32, 2048), (33, 512)])
def test_a_deterministic_index_add_keeps_narrow_rows_in_floats(width, total):
    ones = torch.ones(1024, width, dtype=torch.bfloat16, device="cuda")
    x, index = ones.new_zeros(2, width), torch.zeros(1024, dtype=torch.long, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        into = torch.index_add(x, 0, index, 2 * ones, out=x.new_empty(0))
        sums = [into, x.T.index_add(1, index, ones.T, alpha=2).T, x.index_add_(0, index.int(), ones, alpha=2)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert [each[:, 0].tolist() for each in sums] == [[total, 0]] * 3


def test_a_running_sum_along_a_row_stalls_by_tiles():
    # These rows go in tiles of 1024. Half of a tile is lost once the total is 256 times as much.
    sums = torch.ones(2, 2**18, dtype=torch.bfloat16, device="cuda").cumsum(1)
    assert sums[:, :256].tolist() == [list(range(1, 257))] * 2
    assert sums[:, -1].tolist() == [2**17] * 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_each_step_of_a_running_sum_is_a_16_bit_addition(dtype):
    bits = torch.randint(-(2**15), 2**15, (2, 100_000), dtype=torch.int16, generator=torch.Generator().manual_seed(0))
    pairs = bits.view(dtype)
    for sums in (pairs.cuda().cumsum(0)[1], pairs.T.cuda().cumsum(1)[:, 1]):
        torch.testing.assert_close(sums.cpu(), pairs[0] + pairs[1], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dim", [0, 1])
def test_a_running_sum_in_16_bits_goes_where_it_is_asked_to(dim):
    x = torch.arange(35).view(5, 7).remainder(3).T
    there, out = x.cuda(), torch.empty(5, 7, dtype=torch.float16, device="cuda").T
    sums = [there.cumsum(dim, dtype=torch.float16), torch.cumsum(there, dim, out=out), there.half().cumsum_(dim), out]
    assert [(each.dtype, each.tolist()) for each in sums] == [(torch.float16, x.cumsum(dim).tolist())] * 4
    with pytest.raises(RuntimeError, match="dtype"):
        there.float().cumsum_(dim, dtype=torch.float16)


def test_a_scattered_mean_divides_by_a_count_that_stalls_too():
    values = torch.tensor([0.0, 1.0], dtype=torch.bfloat16, device="cuda").repeat(512)
    index = torch.zeros_like(values, dtype=torch.long)
    assert values.new_full((2,), 7).scatter_reduce(0, index, values, "mean", include_self=False).tolist() == [1, 7]


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_sums_in_16_bits_that_lose_no_bit_are_the_cpus(dim):
    seeded = {"generator": torch.Generator().manual_seed(dim + 1)}
    x, values = (torch.randint(-3, 4, shape, **seeded).half() for shape in ((9, 8, 7), (7, 8, 9)))
    index = torch.randint(7, (5, 6, 4), **seeded)

    def results(x, index, values):
        values = values.transpose(0, 2)
        reduced = [x.scatter_reduce(dim, index, values, how) for how in ("sum", "mean")]
        rows = index.flatten()[: values.size(dim)]
        return *reduced, x.index_add(dim, rows, values, alpha=-2), values.cumsum(dim), values.clone().cumsum_(dim)

    on_device = results(x.cuda(), index.cuda(), values.cuda())
    torch.testing.assert_close(on_device, results(x, index, values), check_device=False, rtol=0, atol=0)


def test_results_with_cudas_strides_have_the_cpus_values():
    x = torch.randn(4, 5, 6, generator=torch.Generator().manual_seed(0)).mT

    def results(x):
        u, s, vh = torch.linalg.svd(x, full_matrices=False)
        spectra = torch.fft.rfftn(x), torch.fft.irfftn(x), torch.fft.fftn(x), torch.fft.fft(x, dim=0)
        places = torch.nonzero_static(x > 0, size=9)
        return u * s[:, None] @ vh, *spectra, places, x.sign().unique(dim=1), torch.nn.functional.instance_norm(x)

    on_device = results(x.cuda())
    torch.testing.assert_close(on_device, results(x), check_device=False, atol=1e-5, rtol=1e-5)
    assert on_device[-2].is_contiguous()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_only_cudnns_batch_norm_makes_a_transposed_input_contiguous(dtype):
    x = torch.randn(2, 4, 3, dtype=dtype, device="cuda").mT
    assert torch.nn.BatchNorm1d(3, device="cuda", dtype=dtype)(x).is_contiguous() == (dtype == torch.float32)
