import contextlib
import sys
import warnings

import pytest
import torch
from support import as_if_large, assert_same, blocked, run_forked, waits
from torch.nn import functional as F

from torch_keel import _C

NEVER_WAIT = {
    "add": lambda x: x + x,
    "scalar": lambda x: x * 0.5 - 3,
    "in place": lambda x: x.mul_(2),
    "out": lambda x: torch.sub(x, 1, out=torch.empty_like(x)),
    "out that grows": lambda x: torch.exp(x, out=x.new_empty(0)),
    "mm": lambda x: x @ x.t(),
    "sum": lambda x: x.sum(1),
    "softmax": lambda x: x.softmax(0),
    "two results": lambda x: x.max(0),
    "list": lambda x: torch.cat([x, x[:2]]),
    "index": lambda x: x[x[:, 0].gt(0).long()],
    "pool": lambda x: F.max_pool2d(x[None], 2),
    "topk": lambda x: x.topk(3),
    "relu": lambda x: x.t().relu(),
    "where": lambda x: torch.where(x > 0, x, 0.0),
    "fill": lambda x: torch.full_like(x, 3),
    "cast": lambda x: x[::2].double(),
}


@pytest.mark.parametrize("operation", NEVER_WAIT.values(), ids=NEVER_WAIT)
def test_a_shape_never_seen_before_is_queued_behind_a_blocked_stream(operation):
    x = torch.randn(13, 7)
    on_device = x.keel()
    _C.clear_plans()
    with blocked():
        result = operation(on_device)
    assert_same(result, operation(x))


WITHOUT_A_SHAPE_FUNCTION = {
    "convolution": lambda x: F.conv2d(x, x[:2, :, :3, :3]),
    "channels last": lambda x: F.conv2d(x.contiguous(memory_format=torch.channels_last), x[:2, :, :3, :3]),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "mixed layer_norm": lambda x: F.layer_norm(x.bfloat16(), x.shape[-1:], x[0, 0, 0]),
    "group_norm": lambda x: F.group_norm(x, 2),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
    "flip": lambda x: x.flip(2),
    "fft": lambda x: torch.fft.rfft(x),
    "no Meta kernel": lambda x: torch.geqrf(x)[0],
}


@pytest.mark.parametrize("batch", [2, 1100], ids=["small", "large"])
@pytest.mark.parametrize("operation", WITHOUT_A_SHAPE_FUNCTION.values(), ids=WITHOUT_A_SHAPE_FUNCTION)
def test_other_operators_do_not_wait_for_a_first_run(operation, batch):
    x = torch.randn(batch, 4, 8, 8)
    on_device = x.keel()
    _C.clear_plans()
    with blocked():
        results = [operation(on_device) for _ in range(2)]
    assert_same(results, [operation(x)] * 2)


@pytest.mark.parametrize(
    ("name", "operation"),
    [
        ("aten::nonzero", torch.nonzero),
        ("aten::index", lambda x: x[x > 0]),
        ("aten::_unique2", torch.unique),
        ("aten::_local_scalar_dense", lambda x: x.sum().item()),
    ],
)
def test_operators_that_depend_on_values_always_wait(name, operation):
    for values in ([1, 0, 0], [1, 2, 3]):
        x = torch.tensor(values, device="keel")
        with waits() as waited:
            result = operation(x)
        assert waited == {name: 1}
        assert_same(result, operation(torch.tensor(values)))


def test_launch_stats_count_queued_operators():
    x = torch.ones(3, device="keel")
    before = torch.keel.launch_stats()
    (x + x).view(1, 3).sum()
    after = torch.keel.launch_stats()
    assert after == before | {"queued": before["queued"] + 2}
    assert after["waited"] == sum(after["waited_ops"].values())


def test_numbers_and_cpu_scalars_are_taken_at_the_launch():
    x = torch.ones(2, device="keel")
    factor = torch.tensor(2.0)
    with blocked():
        results = [torch.add(x * factor.add_(1), x, alpha=alpha) for alpha in (0.5, 0.25)]
    assert [result[0].item() for result in results] == [3.5, 4.25]


def test_numbers_that_decide_shapes_get_their_own_plans():
    for _ in range(2):
        for end in (2.0, 3.5):
            assert_same(torch.arange(0, end, 0.5, device="keel"), torch.arange(0, end, 0.5))


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: x + x.t(), "must match the size"),
        (lambda x: x @ x.t().double(), "same dtype"),
        (lambda x: x.bool().softmax(0), "not implemented for 'Bool'"),
        (lambda x: x.int().mul_(0.5), "can't be cast"),
        (lambda x: x.char().fill_(1).fill_(1000), "overflow"),
        (lambda x: x.half().fill_(-1e9), "overflow"),
        (lambda x: x.to(torch.float8_e4m3fn).fill_(300.0).fill_(500.0), "overflow"),
        (lambda x: x[0, 1:].add_(x[0, :2]), "single memory location"),
        (lambda x: F.conv1d(x, x), "conv|weight"),
    ],
)
def test_bad_arguments_fail_at_the_call_every_time(operation, message):
    for _ in range(2):
        with pytest.raises(RuntimeError, match=message):
            operation(torch.ones(2, 3, device="keel"))


def test_batch_norm_updates_its_running_statistics_though_its_schema_omits_that():
    cpu, device = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3).keel()
    for x in torch.randn(3, 5, 3):
        assert_same(device(x.keel()), cpu(x))
    assert_same(device.state_dict(), cpu.state_dict())


def test_the_worker_uses_the_callers_thread_count():
    # A parallel sum's rounding depends on how many threads share it.
    x = torch.randn(1_000_003)
    on_device = x.keel()
    original = torch.get_num_threads()
    try:
        for threads in (1, 3, 2, 1):
            torch.set_num_threads(threads)
            assert_same(on_device.sum(), x.sum())
    finally:
        torch.set_num_threads(original)


def test_launch_blocking_waits_after_every_launch():
    run_forked(
        """
        x = torch.ones(3, device="keel")
        torch.keel.sleep(0.05)
        x + 1
        assert torch.keel.current_stream().query() and torch.keel.launch_stats()["queued"] == 0
        """,
        KEEL_LAUNCH_BLOCKING="1",
    )


@pytest.mark.parametrize("shape", [(2, 2), (3,)], ids=["launched", "refused"])
def test_borrowed_arguments_keep_their_reference_counts(shape):
    x, y = torch.ones(2, 2, device="keel"), torch.ones(shape, device="keel")
    counts = x._use_count(), y._use_count(), sys.getrefcount(x), sys.getrefcount(y)
    for call in (x.add, x.mul_, x.copy_, torch.ops.aten.add.Tensor, lambda y: x.addcmul_(y, y, value=2)) * 2:
        with contextlib.suppress(RuntimeError):
            call(x, y) if call is torch.ops.aten.add.Tensor else call(y)
    assert (x._use_count(), y._use_count(), sys.getrefcount(x), sys.getrefcount(y)) == counts


@pytest.mark.parametrize(
    ("change", "undo", "operation"),
    [
        (
            lambda: torch.set_default_dtype(torch.bfloat16),
            lambda: torch.set_default_dtype(torch.float32),
            lambda x: (x.long() + 1001) / 3,
        ),
        (
            lambda: torch.set_default_dtype(torch.float16),
            lambda: torch.set_default_dtype(torch.float32),
            lambda x: (x.long() + 3001).sqrt(),
        ),
        (
            lambda: torch._C._set_mkldnn_enabled(False),
            lambda: torch._C._set_mkldnn_enabled(True),
            lambda x: F.conv2d(x, x[:, :, :3, :3]),
        ),
        (
            lambda: torch.use_deterministic_algorithms(True),
            lambda: torch.use_deterministic_algorithms(False),
            lambda x: x.clone().put_(x.new_zeros(1).long(), x[0, 0, 0, :1]),
        ),
        (
            lambda: torch.set_flush_denormal(True),
            lambda: torch.set_flush_denormal(False),
            lambda x: (x[0, 0] * 1e-20) * 1e-20,
        ),
    ],
    ids=["bfloat16", "float16", "oneDNN", "deterministic", "denormals"],
)
@pytest.mark.parametrize("changed_at_launch", [False, True])
def test_a_kernel_has_the_switches_of_its_launch(change, undo, operation, changed_at_launch):
    x = torch.randn(8, 16, 12, 12)
    on_device = x.keel()
    first, then = (change, undo) if changed_at_launch else (undo, change)
    try:
        first()
        try:
            expected = operation(x)
        except RuntimeError:
            with pytest.raises(RuntimeError, match="deterministic"):
                operation(on_device)
            return
        with blocked():
            result = operation(on_device)
            then()
        torch.keel.synchronize()
    finally:
        undo()
    assert_same(result, expected)


@pytest.mark.parametrize("size", [8, 1024])
@pytest.mark.parametrize(
    "operation",
    [
        lambda x: F.avg_pool2d(x.int(), 2),
        lambda x: F.layer_norm(x.int(), x.shape[-1:]),
        lambda x: F.grid_sample(x[None].long(), x.new_zeros(1, 2, 2, 2).long(), align_corners=True),
    ],
)
def test_a_type_that_a_kernel_refuses_fails_at_the_call_without_a_wait(operation, size):
    x = torch.ones(1, size, size, device="keel")
    with blocked(), pytest.raises(NotImplementedError, match="not implemented for"):
        operation(x)


def test_values_that_do_not_fit_their_indices_fail_at_the_call_at_any_size():
    x, rows = torch.ones(2048, 1024, device="keel"), torch.arange(1024, device="keel")
    with pytest.raises(RuntimeError, match="shape mismatch"):
        x[rows] = x[:1000].clone()


def test_a_call_that_warns_does_so_each_time_with_its_own_shapes_and_does_not_wait():
    x = torch.ones(4, 3, device="keel")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with blocked():
            torch.cat([x, x], 1, out=x.new_empty(4, 6))
            results = [torch.cat([x, x], 1, out=x.new_empty(5)) for _ in range(2)]
            assert len(warned) == 2
        assert [result.sum().item() for result in results] == [24, 24]
    assert ["[5]" in str(warning.message) and "[4, 6]" in str(warning.message) for warning in warned] == [True] * 2


def test_the_programs_modes_do_not_see_a_meta_kernel():
    seen = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x = torch.ones(2, 3, 4, 4, device="keel").contiguous(memory_format=torch.channels_last)
    _C.clear_plans()
    with as_if_large(), blocked(), Watch():
        F.conv2d(x, x).flip(0)
    assert seen == [torch.ops.aten.convolution.default, torch.ops.aten.flip.default]


def test_an_operator_that_runs_out_of_memory_has_changed_nothing():
    run_forked(
        """
        import pytest
        from torch.nn import functional as F
        x = torch.ones(10 << 10, 1024, device="keel")
        mean, values, indices = x.new_zeros(1024), x.new_empty(0), x.new_empty(0, dtype=torch.long)
        counts = torch.tensor([1 << 40], device="keel")
        state, allocated = torch.keel.get_rng_state(), torch.keel.memory_allocated()
        for call in (
            lambda: F.batch_norm(x, mean, mean + 1, training=True),
            lambda: torch.sort(x[:3072], out=(values, indices)),
            lambda: torch.normal(x, 1),
            lambda: torch.arange(1 << 40, device="keel"),
            lambda: torch.repeat_interleave(counts),
            lambda: torch.histogramdd(x[:2, :2], [1 << 20] * 2),
        ):
            with pytest.raises(torch.OutOfMemoryError):
                call()
            assert not mean.any() and values.shape == indices.shape == (0,)
            assert torch.equal(torch.keel.get_rng_state(), state) and torch.keel.memory_allocated() == allocated
        """,
        KEEL_MEMORY="64MiB",
    )
