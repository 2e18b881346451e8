"""What a kernel computes, against PyTorch's own operators."""

import math
import re

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def apply(function: tl.constexpr, source, target, COUNT: tl.constexpr):
    lanes = tl.arange(0, COUNT)
    tl.store(target + lanes, function(tl.load(source + lanes)))


def applied(function, source, dtype=None):
    target = torch.empty(source.shape, dtype=dtype or source.dtype, device="cuda")
    apply[(1,)](function, source.cuda(), target, source.numel())
    return target.cpu()


@triton.jit
def same(x):
    return x


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_narrow_floats_round_to_nearest(dtype):
    torch.manual_seed(0)
    x = torch.randn(4096) * 2 ** torch.randint(-26, 6, (4096,)).float()
    assert applied(same, x, dtype).float().equal(x.to(dtype).float())
    assert applied(same, x.to(dtype), torch.float).equal(x.to(dtype).float())


def test_conversions_saturate_or_truncate_as_ptx_does():
    @triton.jit
    def truncated(x):
        return x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    x = torch.tensor([1e10, -math.inf, math.nan, 1.999])
    assert applied(same, x, torch.int32).tolist() == [2**31 - 1, -(2**31), 0, 1]
    assert applied(same, x, torch.float8_e4m3fn).float().nan_to_num(7).tolist() == [448, -448, 7, 2]
    assert applied(truncated, x)[3] == 2 - 2**-7


def test_no_integer_division_traps():
    @triton.jit
    def divided(x):
        return (x * 0 + -(1 << 31)) // x + 7 % x

    assert applied(divided, torch.tensor([-1, 2, 0, -2], dtype=torch.int32))[[0, 1, 3]].tolist() == [
        -(2**31),
        1 - 2**30,
        2**30 + 1,
    ]


def test_libdevice():
    special = torch.special
    references = [
        torch.erfinv,
        special.erfcx,
        special.ndtri,
        special.i1,
        torch.lgamma,
        torch.expm1,
        torch.tan,
        torch.erf,
    ]

    @triton.jit
    def each(source, target):
        lanes = tl.arange(0, 64)
        x = tl.load(source + lanes)
        results = (
            libdevice.erfinv(2 * x - 1),
            libdevice.erfcx(2 * x - 1),
            libdevice.normcdfinv(x),
            libdevice.cyl_bessel_i1(2 * x - 1),
            libdevice.lgamma(x),
            libdevice.expm1(2 * x - 1),
            libdevice.tan(x),
            libdevice.erf(2 * x - 1),
            libdevice.div_ru(x, x + 1) - libdevice.div_rd(x, x + 1),
            libdevice.float2int_ru(x.to(tl.float32)) + libdevice.popc(lanes),
        )
        for index in tl.static_range(10):
            tl.store(target + index * 64 + lanes, results[index])

    for dtype in (torch.float, torch.double):
        x = torch.linspace(1e-4, 1 - 1e-4, 64, dtype=dtype)
        results = torch.empty(10, 64, dtype=dtype, device="cuda")
        each[(1,)](x.cuda(), results)
        for index, (result, reference) in enumerate(zip(results.cpu(), references, strict=False)):
            torch.testing.assert_close(result, reference(x if index in (2, 4, 6) else 2 * x - 1))
        assert 0 < results[8].max() <= torch.finfo(dtype).eps
        assert results[9].tolist() == [1 + lane.bit_count() for lane in range(64)]


@pytest.mark.parametrize(("precision", "lost"), [("tf32", 11), ("bf16x3", 22), ("ieee", 24)])
def test_a_product_has_its_precision(precision, lost):
    @triton.jit
    def multiply(a, b, PRECISION: tl.constexpr):
        tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(a + tile, tl.dot(tl.load(a + tile), tl.load(b + tile), input_precision=PRECISION))

    bits = [10, 11, 22]
    a = torch.full((16, 16), 1 + sum(2.0**-bit for bit in bits), device="cuda")
    multiply[(1,)](a, torch.eye(16, device="cuda"), precision)
    assert a[3, 5].item() == 1 + sum(2.0**-bit for bit in bits if bit < lost)


def test_descriptors_pad_their_edges():
    @triton.jit
    def copy(source, middle, target, rows, columns):
        tile = source.load([8, 0])
        made = tl.make_tensor_descriptor(middle, [rows, columns], [columns, 1], [8, 16])
        made.store([8, 0], tile + 1)
        tl.store(target + tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :], tile)

    x = torch.rand(12, 8, device="cuda")
    middle, target = torch.zeros_like(x), torch.empty(8, 16, device="cuda")
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    copy[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), middle, target, 12, 8)
    assert middle[8:].equal(x[8:] + 1)
    assert target.equal(torch.nn.functional.pad(x[8:], (0, 8, 0, 4)))


def test_random_numbers_are_philoxs():
    @triton.jit
    def drawn(offsets):
        return tl.randint(0, offsets)

    # Random123's known answer for Philox4x32-10, with a counter and a key of zero.
    assert applied(drawn, torch.zeros(2, dtype=torch.int32))[0] == 0x6627E8D5


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.int64])
def test_atomics_add_up_in_the_programs_order(dtype):
    @triton.jit
    def count(totals, olds):
        lanes = tl.arange(0, 16)
        tl.store(olds + tl.program_id(0) * 16 + lanes, tl.atomic_add(totals + lanes // 2, 1))

    totals, olds = torch.zeros(8, dtype=dtype, device="cuda"), torch.empty(50, 8, 2, dtype=dtype, device="cuda")
    count[(50,)](totals, olds)
    assert totals.eq(100).all()
    assert olds[:, 3].flatten().tolist() == list(range(100))


def test_a_scan_keeps_the_order_of_its_operands():
    @triton.jit
    def then(scale, shift, next_scale, next_shift):
        return scale * next_scale, shift * next_scale + next_shift

    @triton.jit
    def recurrence(x):
        return tl.associative_scan((x * 0 + 2, x), 0, then, reverse=True)[1]

    assert applied(recurrence, torch.arange(8)).tolist() == [sum(k << (k - i) for k in range(i, 8)) for i in range(8)]


def test_device_print_has_tritons_format(capfd):
    @triton.jit
    def show(x):
        tl.device_print("x", x.reshape(1, 2), x.to(tl.int32))
        return x

    applied(show, torch.tensor([1.5, -2.0]))
    assert re.findall(r"pid \(0, 0, 0\) (.*)", capfd.readouterr().out) == [
        "idx (0, 0) x: (operand 0) 1.500000",
        "idx (0, 1) x: (operand 0) -2.000000",
        "idx (0) x: (operand 1) 1",
        "idx (1) x: (operand 1) -2",
    ]
