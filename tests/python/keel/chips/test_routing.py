"""KEEL_KERNELS: sending ATen's operators to a DIOPI library."""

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
        ("example", "other/kernels.so", "no stream_native"),
    ],
    indirect=["chip"],
)
def test_a_library_that_cannot_be_used_is_refused_at_import(chip, stand_ins, library, cause):
    assert cause in run_python("", status=1, cwd=stand_ins, KEEL_KERNELS=library, **chip).stderr
