import itertools

import pytest
import torch
from support import assert_same, blocked, waits

PLACES = ["cpu", "pinned", "keel:0", "keel:1"]


def place(tensor, where):
    return tensor.pin_memory() if where == "pinned" else tensor.to(where, copy=True)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(PLACES, PLACES)))
@pytest.mark.parametrize("non_blocking", [False, True])
def test_copies_convert_broadcast_and_follow_strides(source, target, non_blocking):
    values = torch.randn(4, 6, dtype=torch.complex64)
    for dtype, to_view, from_view in [
        (torch.complex64, lambda t: t, lambda t: t),
        (torch.complex128, lambda t: t, lambda t: t),
        (torch.complex64, lambda t: t.t(), lambda t: t.view(6, 4)),
        (torch.complex64, lambda t: t[:, ::2], lambda t: t[1, :3]),
        (torch.complex64, lambda t: t[1:], lambda t: t[:3].conj()),
        (torch.complex64, lambda t: t.conj(), lambda t: t[2, 2]),
        (torch.complex64, lambda t: t[:0], lambda t: t[:1]),
    ]:
        expected = torch.zeros(4, 6, dtype=dtype)
        actual = place(expected, target)
        to_view(expected).copy_(from_view(values))
        to_view(actual).copy_(from_view(place(values, source)), non_blocking=non_blocking)
        torch.keel.synchronize(0)
        torch.keel.synchronize(1)
        assert torch.equal(actual.cpu(), expected)


def test_a_copy_of_the_wrong_shape_fails_at_the_call():
    for source in ("cpu", "keel:0", "keel:1"):
        with pytest.raises(RuntimeError, match="must match the size"):
            torch.empty(3, device="keel").copy_(torch.ones(4, device=source))


def test_a_pinned_copy_returns_at_once_and_reads_when_the_stream_reaches_it():
    host = torch.ones(8).pin_memory()
    with blocked():
        plain, converted = host.to("keel", non_blocking=True), host[2:].to("keel", torch.int32, non_blocking=True)
        host.fill_(2)
    assert_same(plain, torch.full((8,), 2.0))
    assert_same(converted, torch.full((6,), 2, dtype=torch.int32))


def test_a_pinned_block_is_not_reused_while_a_copy_is_pending():
    with blocked():
        host = torch.ones(1000).pin_memory()
        address = host.data_ptr()
        on_device = host[10:].to("keel", non_blocking=True)
        del host
        assert torch.zeros(1000).pin_memory().data_ptr() != address
    assert on_device.sum().item() == 990


def test_a_non_blocking_copy_to_the_cpu_gives_pinned_memory():
    x = torch.ones(3, device="keel")
    with blocked():
        host = x.to("cpu", non_blocking=True)
    torch.keel.synchronize()
    assert host.is_pinned()
    assert host.tolist() == [1.0] * 3
    assert not x.cpu().is_pinned()


@pytest.mark.parametrize(("size", "expected_waits"), [(16_384, 0), (16_385, 1)])
def test_a_copy_from_pageable_memory_is_done_with_it_on_return(size, expected_waits):
    host = torch.ones(size)
    torch.keel.sleep(0.01)
    with waits() as waited:
        x = host.to("keel", non_blocking=True)
    host.zero_()
    assert waited["aten::copy_"] == expected_waits
    assert x.tolist() == [1.0] * size


@pytest.mark.parametrize("held", [0, 1])
def test_a_copy_between_devices_is_ordered_with_both_current_streams(held):
    source, target = torch.zeros(3, device="keel:0"), torch.zeros(3, device="keel:1")
    with blocked(torch.keel.current_stream(held)):
        source.add_(1)
        target.add_(10)
        target.copy_(source)
        source.add_(100)
        target.mul_(2)
    assert target.tolist() == [2.0] * 3
