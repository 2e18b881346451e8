"""Pinned memory's behaviour in every mode. run_all.py runs this file once for each."""

import os
import threading
from typing import NamedTuple

import pytest
import torch
from releases import HAS_EMPTY_HOST_CACHE
from support import blocked
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.utils.data import DataLoader

import torch_keel  # noqa: F401  A spawned worker imports this file without its conftest.

keel = torch.keel


def test_factories_views_and_interior_pointers_are_pinned():
    x = torch.ones(4, 100, pin_memory=True)
    assert x.pin_memory().data_ptr() == x.data_ptr()
    assert all(
        t.is_pinned() for t in (x, x[1:], x.t(), torch.from_numpy(x.numpy()[2:]), torch.rand(2, pin_memory=True))
    )
    assert not any(t.is_pinned() for t in (x.clone(), torch.ones(3), x.keel()))
    with pytest.warns(DeprecationWarning, match="device"):
        assert x.is_pinned(device="keel")


def test_pinning_copies_an_unpinned_tensor_of_any_layout():
    x = torch.randn(6, 8)
    for source in (x, x[1:, ::2], x.t(), x.clone(), x[:0]):
        assert torch.equal(source.pin_memory(), source)
    first, second = x.pin_memory(), x.pin_memory()
    assert len({x.data_ptr(), first.data_ptr(), second.data_ptr()}) == 3


def test_a_freed_block_serves_the_next_request_of_its_size():
    addresses = {torch.ones(1000).pin_memory().data_ptr() for _ in range(3)}
    assert len(addresses) == 1


@pytest.mark.parametrize(
    "view", [lambda t: t, lambda t: t[3:], lambda t: t.t()[::2]], ids=["whole", "slice", "strided"]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("upload", [True, False])
def test_a_non_blocking_copy_holds_its_block_until_the_stream_reaches_it(view, dtype, upload):
    host = torch.ones(10, 10, pin_memory=True)
    on_device, address, memory = (
        torch.zeros(view(host).shape, dtype=dtype, device="keel"),
        host.data_ptr(),
        host.numpy(),
    )
    with blocked():
        on_device.copy_(view(host), non_blocking=True) if upload else view(host).copy_(on_device, non_blocking=True)
        if upload or not torch.keel.sanitizer.is_enabled():  # Looking at a download in flight is a real race.
            assert memory.all()
        del host, memory
        other = torch.full((10, 10), 5.0, pin_memory=True)
        assert other.data_ptr() != address
    assert on_device.eq(1 if upload else 0).all()
    assert other.eq(5).all()


def test_pinned_memory_under_anothers_storage_is_copied_without_waiting():
    host = torch.ones(100, pin_memory=True)
    with blocked():
        x = torch.from_numpy(host.numpy()[10:]).to("keel", non_blocking=True)
    assert x.sum().item() == 90


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_copy_to_pageable_memory_is_complete_on_return(non_blocking):
    keel.sleep(0.01)
    assert torch.zeros(3).copy_(torch.ones(3, device="keel"), non_blocking=non_blocking).all()


def test_a_blocking_copy_waits_even_for_pinned_memory():
    host = torch.ones(3, pin_memory=True)
    keel.sleep(0.01)
    host.to("keel")
    assert keel.current_stream().query()


def test_four_threads_pin_and_upload():
    sums = []

    def work(value):
        uploads = [torch.full((256, 256), value).pin_memory().to("keel", non_blocking=True) for _ in range(50)]
        sums.append(torch.stack(uploads).mean().item())

    threads = [threading.Thread(target=work, args=(float(value),)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(sums) == [0, 1, 2, 3]


def test_emptying_the_cache_lowers_resident_memory():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    torch.ones(128 << 20, dtype=torch.uint8, pin_memory=True)
    before = resident()
    torch.accelerator.empty_host_cache() if HAS_EMPTY_HOST_CACHE else torch.keel.host_empty_cache()
    assert before - resident() > 100 << 20


def test_running_out_is_a_clear_error():
    with pytest.raises(torch.OutOfMemoryError, match=r"out of pinned host memory.*host_empty_cache"):
        torch.empty(1 << 44, dtype=torch.uint8, pin_memory=True)
    assert torch.ones(1, pin_memory=True).is_pinned()


class Pair(NamedTuple):
    text: str
    sequence: PackedSequence


class Custom:
    def __init__(self, tensor):
        self.tensor = tensor

    def pin_memory(self):
        return Custom(self.tensor.pin_memory())


def collate(items):
    x = torch.stack(items)
    return (
        x,
        {"nested": {"x": x + 1}, "asked in the worker": items[0].is_pinned()},
        Pair("a", pack_sequence(items)),
        Custom(x),
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("workers", "start"), [(0, None), (1, "fork"), (4, "fork"), (1, "spawn"), (4, "spawn")])
def test_a_data_loader_pins_every_kind_of_batch(workers, start):
    data = torch.arange(16.0).view(8, 2).pin_memory()
    options = {"num_workers": workers, "multiprocessing_context": start, "pin_memory_device": "keel"}
    batches = list(DataLoader(list(data), batch_size=2, collate_fn=collate, pin_memory=True, **options))
    for x, mapping, pair, custom in batches:
        assert all(t.is_pinned() for t in (x, mapping["nested"]["x"], pair.sequence, custom.tensor))
        assert pair.text == "a"
        assert mapping["asked in the worker"] or start == "spawn"
    assert torch.equal(torch.cat([batch[0] for batch in batches]), data)
