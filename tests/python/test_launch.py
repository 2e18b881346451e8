import contextlib
import sys

import pytest
import torch
from support import assert_same, blocked, run_python, waits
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


WAIT_ONCE = {
    "aten::convolution": lambda x: F.conv2d(x, x[:, :, :3, :3]),
    "aten::native_layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "aten::_scaled_dot_product_flash_attention_for_cpu": lambda x: F.scaled_dot_product_attention(x, x, x),
    "aten::flip": lambda x: x.flip(2),
}


@pytest.mark.parametrize("name", WAIT_ONCE)
def test_other_operators_wait_only_for_their_first_run(name):
    operation = WAIT_ONCE[name]
    first, second = torch.randn(2, 2, 4, 8, 8)
    on_device = first.keel(), second.keel()
    _C.clear_plans()
    with waits() as waited:
        missed = operation(on_device[0])
    assert waited == {name: 1}
    with blocked():
        hit = operation(on_device[1])
    assert_same((missed, hit), (operation(first), operation(second)))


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
    run_python(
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
