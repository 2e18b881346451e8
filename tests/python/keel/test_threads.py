"""Whichever threads run a kernel, its result has the CPU's bits, and streams do not each keep a team."""

import pytest
import torch
from support import assert_same, run_python
from torch.nn import functional as F


def gradients(function):
    def run(*tensors):
        inputs = [tensor.clone().requires_grad_() for tensor in tensors]
        result = function(*inputs)
        # Autograd's own threads keep the count that they started with.
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(result, inputs, result.detach())

    return run


# The rounding of each depends on how its work is cut.
KERNELS = {
    "mm": (torch.mm, (17, 7), (7, 8)),
    "long mm": (torch.mm, (4, 1000), (1000, 32)),
    "large mm": (torch.mm, (500, 700), (700, 300)),
    "softmax": (lambda x: x.softmax(0), (17, 50)),
    "sum": (torch.sum, (100_000,)),
    "layer norm": (gradients(lambda x, w, b: F.layer_norm(x, (64,), w, b)), (50, 64), (64,), (64,)),
    "attention": (gradients(F.scaled_dot_product_attention), *[(2, 4, 17, 7)] * 3),
    "convolution": (gradients(F.conv2d), (8, 16, 12, 12), (16, 16, 3, 3)),
    "qr": (lambda x: tuple(torch.linalg.qr(x)), (200, 150)),
    "solve": (torch.linalg.solve, (200, 200), (200, 30)),
    "svd": (torch.linalg.svdvals, (150, 150)),
    "fft": (torch.fft.rfft2, (128, 128)),
}


@pytest.fixture(params=[2, 3, 8])
def threads(request):
    original = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(original)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("name", KERNELS)
def test_results_have_the_cpus_bits(name):
    function, *shapes = KERNELS[name]
    tensors = [torch.randn(shape) for shape in shapes]
    expected = function(*tensors)
    for stream in (torch.keel.current_stream(), torch.keel.Stream()):
        with stream:
            for _ in range(3):  # A plan changes its threads after a few runs.
                assert_same(function(*[tensor.to("keel") for tensor in tensors]), expected)


def test_streams_share_a_team():
    run_python("""
    import os
    torch.set_num_threads(8)
    streams = [torch.keel.Stream() for _ in range(16)]

    def threads_after(size):
        for stream in streams:
            with stream:
                torch.ones(size, size, device="keel").softmax(1).sum().item()
        return len(os.listdir("/proc/self/task"))

    before = threads_after(1)
    assert threads_after(1000) <= before + 8 + 1
    """)


def test_a_failure_on_the_shared_team_reaches_its_stream():
    with torch.keel.Stream() as stream:
        torch.ones(1 << 20, device="keel")[torch.full((1 << 20,), 1 << 21, device="keel")]
        with pytest.raises(IndexError, match="out of bounds"):
            stream.synchronize()


def test_the_exit_waits_for_autograds_thread_to_drop_what_python_gave_it():
    code = """
    import contextvars, threading, time
    variable, is_dropping = contextvars.ContextVar("variable"), []
    class Slow:
        def __del__(self):
            if threading.current_thread() is not threading.main_thread():
                is_dropping.append(end := time.monotonic() + 0.2)
                while time.monotonic() < end:
                    pass
    x = torch.ones(1, device="keel", requires_grad=True)
    for _ in range(5000):
        variable.set(Slow())
        x.sum().backward()
        variable.set(None)
        time.sleep(0.001)
        if is_dropping:
            break
    """
    assert "terminate" not in run_python(code).stderr
