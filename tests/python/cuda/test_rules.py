"""Each rule, broken and kept. This is plain PyTorch and reads no result, so an H100 runs it, and a hollow one."""

import contextlib
import warnings

import pytest
import releases
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.filterwarnings("ignore")

HALF, BF16, FP8 = torch.half, torch.bfloat16, torch.float8_e4m3fn
FLASH, EFFICIENT = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
SAME_DEVICE = "Expected all tensors to be on the same device"


def ones(*shape, dtype=torch.float32, grad=False):
    return torch.ones(shape, dtype=dtype).cuda(non_blocking=True).requires_grad_(grad)


def zeros(*shape, dtype=torch.int64):
    return torch.zeros(shape, dtype=dtype).cuda(non_blocking=True)


def mask(*shape):
    return zeros(*shape, dtype=torch.bool)


def backward(function, *shape, **options):
    result = function(ones(*shape, grad=True, **options))
    result.backward(result.detach())


def attend(backend, query, **options):
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(query, query, query, **options)


def scaled(left, right, **options):
    return torch._scaled_mm(left, right, ones(), ones(), out_dtype=BF16, **options)


def shrink(width):
    return F.interpolate(ones(1, 1, 2, width), (2, 10), mode="bilinear", antialias=True)


def pool(batch):
    return F.fractional_max_pool2d(ones(batch, 1, 3, 3), 2, 1)


CPU = torch.tensor(1.0)

# The message; then a call, with an argument that breaks the rule and one that keeps it.
REFUSALS = {
    "integer product": (
        "\"addmm_cuda\" not implemented for 'Long'",
        lambda t: ones(2, 2, dtype=t) @ ones(2, 2, dtype=t),
        torch.long,
        HALF,
    ),
    "in place": (
        "not implemented for 'Int'",
        lambda t: ones(1, 2, 2, dtype=t).baddbmm_(*[ones(1, 2, 2, dtype=t)] * 2),
        torch.int,
        BF16,
    ),
    "promoted": (
        "\"igamma_cuda\" not implemented for 'Half'",
        lambda t: ones(2, dtype=HALF).igamma(ones(2, dtype=t)),
        HALF,
        torch.float,
    ),
    "float8 arithmetic": (
        "not implemented for 'Float8_e4m3fn'",
        lambda t: ones(2, dtype=t) * ones(2, dtype=t),
        FP8,
        HALF,
    ),
    "backward type": (
        "embedding_bag_backward_cuda_max",
        lambda t: backward(lambda w: F.embedding_bag(zeros(1, 2), w, mode="max"), 2, 2, dtype=t),
        BF16,
        HALF,
    ),
    "scatter of booleans": (
        "not implemented for 'Bool'",
        lambda how: mask(2).scatter_reduce(0, zeros(2), mask(2), how),
        "amax",
        "sum",
    ),
    "mixed product": (
        "expected mat1 and mat2 to have the same dtype",
        lambda t: ones(2, 2) @ ones(2, 2, dtype=t),
        HALF,
        torch.float,
    ),
    "mixed layer norm": (
        "expected scalar type BFloat16 but found Float",
        lambda t: F.layer_norm(ones(2, 2, dtype=BF16), (2,), ones(2, dtype=t)),
        torch.float,
        BF16,
    ),
    "half transform": ("powers of two", lambda size: torch.fft.irfft(ones(size, dtype=torch.chalf)), 7, 9),
    "half histogram": ("HalfTensor is not supported", lambda t: ones(2, dtype=t).histc(2, 0, 2), HALF, torch.long),
    "checked scalar": (
        f"{SAME_DEVICE}, but got min is on cpu.*wrapper_CUDA_clamp_Tensor",
        lambda low: ones(2).clamp(low()),
        lambda: CPU,
        ones,
    ),
    "checked matrix": (
        f"{SAME_DEVICE}, but got mat2 is on cuda:1.*wrapper_CUDA_mm",
        lambda to: ones(2, 2) @ ones(2, 2).to(to),
        1,
        0,
    ),
    "checked list": (
        f"{SAME_DEVICE}, but got tensors is on cpu",
        lambda other: torch.stack([ones(), other()]),
        lambda: CPU,
        ones,
    ),
    "unchecked scalar": (SAME_DEVICE, lambda op: op(ones(2), ones(2), CPU), torch.addcdiv, torch.addcmul),
    "loss of a scalar": (SAME_DEVICE, lambda loss: loss(ones(), CPU), F.mse_loss, F.l1_loss),
    "mask": ("expected self and mask", lambda to: ones(2).masked_fill(mask().to(to), CPU), "cpu", "cuda"),
    "only for the CPU": ("Could not run 'aten::histogram", lambda op: op(ones(4), 2), torch.histogram, torch.histc),
    "dimensions": (r"too many \(>25\) dims", lambda n: mask(*[2, 1] * n).expand([2] * 2 * n).clone(), 13, 2),
    "one number": ("without overflow", lambda low: torch.where(mask(), ones(2).half(), low), -1e9, -torch.inf),
    "dimensions of topk": ("too many dimensions", lambda n: ones(2, *[1] * n).topk(1, 0), 25, 20),
    "grid": ("invalid (configuration )?argument", pool, 65536, 65535),
    "shared memory": ("Too much shared memory", shrink, 2000, 1000),
    "rows of _int_mm": (
        "greater than 16",
        lambda n: torch._int_mm(ones(n, 8, dtype=torch.int8), ones(8, 8, dtype=torch.int8)),
        16,
        17,
    ),
    "float8 sizes": ("divisible by 16", lambda n: scaled(ones(3, n, dtype=FP8), ones(16, n, dtype=FP8).t()), 8, 16),
    "float8 layout": (
        "row-major and column-major",
        lambda lay: scaled(ones(16, 16, dtype=FP8), lay(ones(16, 16, dtype=FP8))),
        torch.clone,
        torch.t,
    ),
    "driver": ("unknown svd driver", lambda name: torch.linalg.svdvals(ones(2, 2), driver=name), "gesdd", "gesvd"),
    "batch of flash": (
        "No available kernel" if releases.DECLINES_LARGE_FLASH_BATCHES else "invalid (configuration )?argument",
        lambda n: attend(FLASH, ones(n, 1, 2, 8, dtype=HALF)),
        65536,
        2,
    ),
    "head of flash": ("No available kernel", lambda n: attend(FLASH, ones(1, 1, 2, n, dtype=HALF)), 264, 256),
    "head of efficient": ("No available kernel", lambda n: attend(EFFICIENT, ones(1, 1, 2, n, dtype=HALF)), 9, 8),
    "bias of efficient": (
        "invalid dtype for bias",
        lambda t: attend(EFFICIENT, ones(1, 1, 8, 8, dtype=HALF), attn_mask=ones(8, 8, dtype=t)),
        torch.float,
        HALF,
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_call_is_refused_every_time_and_its_twin_is_not(name):
    message, call, breaking, keeping = REFUSALS[name]
    for _ in range(2):
        call(keeping)
        with pytest.raises(RuntimeError, match=message):
            call(breaking)
    torch.cuda.synchronize()


def test_a_convolution_names_its_operands_types():
    with pytest.raises(RuntimeError, match=r"\(torch.cuda.FloatTensor\) and weight type \(torch.FloatTensor\)"):
        F.conv2d(ones(1, 1, 2, 2), torch.ones(1, 1, 1, 1))
    with pytest.raises(RuntimeError, match="not supported for Long"):
        F.conv2d(zeros(1, 1, 2, 2), zeros(1, 1, 1, 1))


def test_attention_says_why_it_has_no_kernel():
    with pytest.warns(UserWarning, match="less than or equal to 256. Got Query.size"), pytest.raises(RuntimeError):
        attend(FLASH, ones(1, 1, 2, 264, dtype=HALF))


@contextlib.contextmanager
def deterministic(warn_only=False):
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    try:
        with torch.backends.cudnn.flags(enabled=False):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def bicubic(x):
    if releases.HAS_DETERMINISTIC_BICUBIC:
        return torch._C._nn.upsample_bicubic2d(x, [4, 4], False)
    return F.interpolate(x, 4, mode="bicubic")


# By the kernel's name: a call, with an argument that makes it nondeterministic and one that does not.
ALERTS = {
    "_bincount_cuda": (lambda weighs: zeros(2).bincount(ones(2) if weighs else None), True, False),
    "_histc_cuda": (lambda t: ones(2, dtype=t).histc(2, 0, 2), torch.float, torch.long),
    "median CUDA": (lambda dims: ones(2).median(*dims), [0], []),
    "put_": (
        lambda op: op(ones(2), zeros(1), ones(1)),
        lambda *a: torch.put(*a, True),
        lambda x, i, v: x.index_put([i], v, True),
    ),
    "scatter_reduce_cuda_prod_": (lambda how: ones(2).scatter_reduce(0, zeros(2), ones(2), how), "prod", "sum"),
    "nll_loss2d_forward": (lambda how: F.nll_loss(ones(1, 2, 2, 2), zeros(1, 2, 2), reduction=how), "mean", "none"),
    "adaptive_avg_pool2d_backward": (lambda n: backward(lambda x: F.adaptive_avg_pool2d(x, n), 1, 4, 4), 2, 1),
    "reflection_pad1d_backward": (lambda n: backward(lambda x: F.pad(x, [1] * n, "reflect"), 1, 3, 3), 2, 4),
    "upsample_bicubic2d_backward": (
        lambda resize: backward(resize, 1, 1, 2, 2),
        bicubic,
        lambda x: F.interpolate(x, 4, mode="bilinear"),
    ),
    "embedding_bag_backward": (
        lambda how: backward(lambda w: F.embedding_bag(zeros(1, 2), w, mode=how), 2, 2),
        "max",
        "sum",
    ),
}


@pytest.mark.parametrize("kernel", ALERTS)
def test_deterministic_mode_refuses_or_warns(kernel):
    call, breaking, keeping = ALERTS[kernel]
    call(breaking)
    with deterministic():
        call(keeping)
        with pytest.raises(RuntimeError, match=f"{kernel}.* does not have a deterministic"):
            call(breaking)
    for _ in range(2):
        with (
            deterministic(warn_only=True),
            torch.autograd.set_multithreading_enabled(False),
            pytest.warns(UserWarning, match=kernel),
        ):
            call(breaking)


def synchronises(call):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return any("called a synchronizing" in str(warning.message) for warning in seen)


# One that the debug mode sees, and one like it that it does not.
WAITS = {
    "stream": (lambda: torch.cuda.current_stream().synchronize(), torch.cuda.synchronize),
    "upload": (lambda: torch.ones(2).pin_memory().cuda(), lambda: torch.ones(2).cuda(non_blocking=True)),
    "download": (lambda: ones(2).cpu(), lambda: torch.ones(2).copy_(ones(2), non_blocking=True)),
    "element": (lambda: ones(2).__setitem__(0, 1.0), lambda: ones(2, 2).__setitem__(0, 1.0)),
    "masked_fill": (lambda: ones(2).masked_fill(mask(2), ones()), lambda: ones(2).masked_fill(mask(2), CPU)),
    "put by mask": (lambda: ones(2).__setitem__(mask(2), ones()), lambda: ones(2).__setitem__(mask(2), 1.0)),
    "put by index": (lambda: ones(2).__setitem__(zeros(1), 1.0), lambda: ones(2).__setitem__(zeros(1), ones())),
    "where": (lambda: ones(2).where(mask(2), CPU), lambda: ones(2).where(mask(2), 1.0)),
    "histc": (lambda: ones(2).histc(), lambda: ones(2).histc(2, 0, 2)),
    "equal": (lambda: ones(2).equal(ones(2)), lambda: ones(2).equal(ones(3))),
    "shape": (lambda: zeros(2).nonzero(), lambda: zeros(2).nonzero_static(size=2)),
    "solver": (lambda: torch.linalg.eigh(ones(2, 2)), lambda: torch.linalg.inv_ex(ones(2, 2))),
}


@pytest.mark.parametrize("name", WAITS)
def test_the_sync_debug_mode_sees_what_waits(name):
    waits = releases.UPLOADS_ASSIGNED_NUMBERS or name not in ("element", "put by index")
    assert [synchronises(call) for call in WAITS[name] * 2] == [waits, False] * 2


def capture(call, *generators):
    graph = torch.cuda.CUDAGraph()
    for generator in generators:
        graph.register_generator_state(generator)
    x = ones(2)
    with torch.cuda.graph(graph):
        x.neg()
        call()


def test_generators_in_a_capture():
    torch.cuda.manual_seed(1)
    capture(lambda: torch.cuda.set_rng_state(torch.cuda.get_rng_state()))
    capture(lambda: torch.cuda.manual_seed(1))
    with pytest.raises(RuntimeError, match="only if new seed is the same"):
        capture(lambda: torch.cuda.manual_seed(2))
    with pytest.raises(RuntimeError, match="Cannot construct a new CUDAGeneratorImpl"):
        capture(lambda: torch.Generator("cuda"))
    generator = torch.Generator("cuda")
    capture(lambda: torch.rand(2, device="cuda", generator=generator), generator)
    message = releases.UNREGISTERED_GENERATOR
    with pytest.raises(RuntimeError, match=message) if message else contextlib.nullcontext():
        capture(lambda: torch.rand(2, device="cuda", generator=generator))


def test_an_event_belongs_to_its_first_device():
    event = torch.cuda.Event()
    event.record(torch.cuda.default_stream(0))
    event.wait(torch.cuda.default_stream(1))
    with pytest.raises(RuntimeError, match="Event device"):
        event.record(torch.cuda.default_stream(1))


def swapped(*shape, dtype=torch.float32):
    return ones(*shape, dtype=dtype).mT.contiguous().mT


STRIDES = {
    "svd": (lambda: torch.linalg.svd(ones(5, 4)).Vh, (4, 1)),
    "rfftn": (lambda: torch.fft.rfftn(ones(5, 6, 7)), (6, 1, 30)),
    "irfft": (lambda: torch.fft.irfft(swapped(5, 6, 7), dim=0), (1, 56, 8)),
    "fftn": (lambda: torch.fft.fftn(swapped(3, 4, 5, 6, dtype=torch.cfloat)), (1, 90, 3, 15)),
    "nonzero_static": (lambda: torch.nonzero_static(ones(5, 5), size=10), (1, 10)),
    "batch norm": (lambda: F.batch_norm(swapped(2, 3, 4), None, None, training=True), (12, 1, 3)),
}


@pytest.mark.parametrize("name", STRIDES)
def test_a_result_has_cudas_strides(name):
    make, strides = STRIDES[name]
    assert make().stride() == strides
