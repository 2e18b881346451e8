"""KEEL_KERNELS: sending ATen's operators to a DIOPI library."""

import pytest
from support import KEEL, run, run_cases, run_python

# OpInfo's names for all that reaches a routed operator.
ROUTED = """
fill zero_ clone contiguous to cat arange tril masked_fill add sub mul div sqrt tanh relu threshold gelu addcmul addcdiv
lerp sum mean argmax mm bmm addmm matmul linear softmax log_softmax nll_loss cross_entropy normal uniform max_pool2d
adaptive_avg_pool2d conv2d batch_norm native_batch_norm layer_norm native_layer_norm index_select embedding
"""


def test_the_bundled_library():
    run_cases("chips/library_cases.py", "--keel", KEEL_KERNELS="aten")


def test_routed_operators_pass_their_samples(request):
    flags = ["--every-sample"] * request.config.getoption("every_sample")
    run_cases(
        "databases/test_operators.py", *flags, conftest=True, KEEL_TEST_KERNELS="aten", KEEL_TEST_OPERATORS=ROUTED
    )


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
    assert torch.keel.launch_stats()["library"] == 1
    with pytest.raises(RuntimeError, match="diopiMm failed with status 1: the stand-in's matrix unit is on fire"):
        (x @ x).cpu()
    """
    run_python(code, KEEL_KERNELS=str(stand_ins / "other/kernels.so"), KEEL_DEVICES="2", **chip)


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
