"""KEEL_KERNELS: sending ATen's operators to a DIOPI library."""

import re

import pytest
from support import KEEL, run, run_forked, run_python


def test_info_lists_the_routes():
    assert "mm: diopiMm" in run([KEEL, "info"], KEEL_KERNELS="aten").stdout


@pytest.mark.parametrize("chip", ["host", "cuda", "ascend"], indirect=True)
def test_a_vendors_library_serves_declines_or_fails(chip, stand_ins):
    code = """
    import pytest
    x = torch.full((2, 2), 4.0, device="keel:1")
    with torch.keel.Stream(1):
        torch.keel.current_stream(1).wait_stream(torch.keel.default_stream(1))
        assert x.sqrt().tolist() == [[1002] * 2] * 2
    assert x.double().sqrt().tolist() == [[2] * 2] * 2
    assert torch.equal(x.tanh().cpu(), x.cpu().tanh()) and x.exp().isfinite().all()
    weight = torch.ones(2, 2, device="keel:1", requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.5)
    torch.keel.synchronize(1)
    torch.nn.functional.linear(x, weight).sum().backward()
    optimizer.step()
    assert weight.tolist() == [[-3] * 2] * 2
    assert torch.keel.launch_stats()["library"] == 1
    with pytest.raises(RuntimeError, match="diopiMm failed with status 1: the stand-in's matrix unit is on fire"):
        (x @ x).cpu()
    """
    run_python(code, KEEL_KERNELS=str(stand_ins / "other/kernels.so"), KEEL_DEVICES="2", **chip)


def test_numbers_are_passed_as_diopis_own_libraries_read_them(stand_ins):
    code = """
    def check(function, *inputs, served):
        inputs_there = [each.keel() for each in inputs]
        torch.keel.synchronize()
        before = torch.keel.launch_stats()["library"]
        torch.testing.assert_close(function(*inputs_there).cpu(), function(*inputs))
        assert torch.keel.launch_stats()["library"] - before == served

    mask, x = torch.tensor([True, False]), torch.tensor([2.0, 3.0], dtype=torch.double)
    for truth in (True, False):
        check(lambda mask: mask == truth, mask, served=1)
        check(lambda mask: mask == torch.tensor(truth), mask, served=1)
        check(lambda mask: mask * truth, mask, served=0)
    for number in (True, False, -3, 2.5, 1 << 62):
        check(lambda x: x * number, x, served=1)
    for number in (1 << 63, 2j):
        check(lambda x: x * number, x, served=0)
    for correction in (None, 1, 1.0, 0.5):
        check(lambda x: x.std(correction=correction), x, served=0)
    for step, served in [(2, 1), (2.0, 0)]:
        check(lambda x: torch.arange(1, 7, step, dtype=torch.long, device=x.device), x, served=served)
    """
    run_forked(code, KEEL_KERNELS=str(stand_ins / "other/kernels.so"), STANDIN_NUMBERS="1")


@pytest.mark.parametrize(
    ("chip", "variables", "call"),
    [("ascend", {}, "torch.max_pool2d(x, 2)"), ("host", {"STANDIN_CAMBRICON": "1"}, "x.normal_()")],
    indirect=["chip"],
)
def test_a_function_that_a_vendor_means_otherwise_is_not_called(chip, stand_ins, variables, call):
    code = f"x = torch.ones(1, 2, 2, device='keel'); assert {call}.isfinite().all()"
    run_python(code, KEEL_KERNELS=str(stand_ins / "other/kernels.so"), **variables, **chip)


@pytest.mark.parametrize(
    ("chip", "library", "cause"),
    [
        ("host", "missing.so", "expected aten, or the path"),
        ("host", "libchip.so", "is not a DIOPI library"),
        ("host", "CMakeCache.txt", "cannot load"),
        ("cuda", "aten", "it computes on the CPU"),
        ("host", "other/unsafe.so", "was built with DIOPI_TORCH_UNSAFE_BUILDATEN"),
    ],
    indirect=["chip"],
)
def test_a_library_that_cannot_be_used_is_refused_at_import(chip, stand_ins, library, cause):
    assert cause in run_python("", status=1, cwd=stand_ins, KEEL_KERNELS=library, **chip).stderr


@pytest.mark.parametrize("chip", ["example"], indirect=True)
def test_a_library_needs_a_native_stream_where_the_cpu_cannot_address_memory(chip, stand_ins):
    variables = {"KEEL_DRIVER": "other/faulty.so", "BASE": chip["KEEL_DRIVER"], "FAULT": "no native streams"}
    assert (
        "no stream_native"
        in run_python("", status=1, cwd=stand_ins, KEEL_KERNELS="other/kernels.so", **variables).stderr
    )


def test_the_library_is_asked_only_what_diopis_reference_takes(stand_ins):
    code = """
    import ctypes, os, pytest
    from torch.nn import functional as F
    calls = ctypes.CDLL(os.environ["KEEL_KERNELS"]).standin_calls

    def check(function, *inputs, asked):
        inputs_there = [each.detach().keel().requires_grad_(each.requires_grad) for each in inputs]
        calls()
        torch.testing.assert_close(function(*inputs_there).cpu(), function(*inputs), atol=0.02, rtol=0.02)
        assert bool(calls()) == asked, (function, inputs)

    def gradient_of(function):
        return lambda *inputs: torch.autograd.grad(function(*inputs).square().sum(), inputs[-1])[0]

    def leaf(*shape, dtype=torch.float32):
        return torch.rand(shape, dtype=dtype, requires_grad=True)

    half, attend = torch.float16, lambda x: F.scaled_dot_product_attention(x, x, x)
    for dtype, head, asked in [(half, 8, True), (half, 12, False), (torch.float32, 8, False)]:
        check(attend, torch.rand(1, 2, 4, head, dtype=dtype), asked=asked)
    for dtype, asked in [(torch.float32, True), (half, False)]:
        x, ones = torch.rand(4, 3, dtype=dtype), torch.ones(3, dtype=dtype)
        check(lambda x, ones: F.batch_norm(x, ones.clone(), ones.clone(), ones, training=True), x, ones, asked=asked)
        check(gradient_of(lambda x, weight: F.layer_norm(x, (3,), weight)), x, leaf(3, dtype=dtype), asked=asked)
    check(lambda x: F.batch_norm(x, x[0].clone(), x[1].clone()), torch.rand(4, 3), asked=True)
    for index, asked in [(torch.tensor([1]), True), (torch.tensor(1), False)]:
        check(lambda x, index: x.clone().scatter_(0, index, x + 1), torch.rand(3), index, asked=asked)
    for dtype, asked in [(half, True), (torch.float32, False)]:
        check(lambda x: x.prod(0, dtype=dtype), torch.full((3, 2), 3.0, dtype=half), asked=asked)
    for x, asked in [(torch.rand(2, 3), True), (torch.rand(3), False)]:
        check(gradient_of(F.linear), x, leaf(4, 3), asked=asked)
    norm = gradient_of(lambda x, weight: F.group_norm(x, 2, weight, weight))
    check(gradient_of(lambda weight, x: F.group_norm(x, 2, weight, weight)), leaf(4), leaf(2, 4, 3), asked=True)
    check(norm, torch.rand(2, 4, 3), leaf(4), asked=False)
    check(lambda x: torch.view_as_real(x.flip(0)), torch.arange(3.0).to(torch.complex64), asked=True)
    with pytest.raises(NotImplementedError, match="flip_cpu"):  # The CPU has no kernel for it either.
        torch.zeros(3, dtype=torch.complex32).to("keel").flip(0).cpu()
    """
    run_forked(code, KEEL_KERNELS=str(stand_ins / "other/kernels.so"))


def test_check_kernels_names_wrong_values_failures_and_crashes_and_goes_on(stand_ins):
    names = ("sqrt", "mm", "nn.functional.max_pool2d", "tanh")
    report = run([KEEL, "check-kernels", stand_ins / "other/kernels.so", *names], status=1).stdout
    assert re.search(r"FAILED +sqrt +diopiSqrt\n +result, for torch.float32 .* not close", report)
    assert re.search(r"FAILED +mm\n.*matrix unit is on fire", report)
    assert re.search(r"FAILED +nn.functional.max_pool2d\n +it crashed: Abort", report)
    assert "0 of the 3 operators" in report


@pytest.mark.parametrize(
    ("words", "cause"), [(["missing.so"], "expected aten"), (["aten", "mmm"], "no operator 'mmm'")]
)
def test_check_kernels_names_bad_input(words, cause):
    assert cause in run([KEEL, "check-kernels", *words], status=1).stderr
