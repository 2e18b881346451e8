"""Private memory pools."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from keel import Unsupported
from torch_keel import _C
from torch_keel._api._devices import DeviceLike, current_device, index_of
from torch_keel._api.memory._history import memory_snapshot


class MemPool:
    """Memory of the current device that only allocations inside :func:`use_mem_pool` draw on.

    ``use_on_oom`` lets other allocations take its free blocks before they fail; ``no_split`` hands blocks out whole.
    ``empty_cache`` releases its memory only once the pool has been deleted.
    """

    def __init__(self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False) -> None:
        if allocator is not None:
            raise Unsupported("A Keel memory pool takes its memory from the driver, not a custom allocator")
        self._number = _C.new_pool_id()
        self._device = current_device()
        self._options = (use_on_oom, no_split)
        _C.use_pool(self._device, self._number, *self._options)
        self._drop = weakref.finalize(self, _C.drop_pool, self._device, self._number)

    @property
    def id(self) -> tuple[int, int]:
        return 0, self._number

    def use_count(self) -> int:
        """One for this object, and one for each :func:`use_mem_pool` block that is open."""
        return _C.pool_uses(self._device, self._number)

    def snapshot(self, include_traces: bool = True) -> list[dict[str, Any]]:
        """The pool's segments."""
        return memory_snapshot(self.id, include_traces)


class _OpenPools(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, list[int]] = {}


_open = _OpenPools()


def begin_allocating(index: int, number: int, options: tuple[bool, bool] = (False, False)) -> None:
    """Increments the pool's use count, which the caller must decrement."""
    numbers = _open.by_device.setdefault(index, [0])
    if number in numbers:
        raise RuntimeError(f"use_mem_pool: already allocating to pool {(0, number)}")
    _C.use_pool(index, number, *options)
    numbers.append(number)
    _C.set_current_pool(index, number)


def end_allocating(index: int, number: int) -> None:
    numbers = _open.by_device.get(index, [])
    if number not in numbers:
        raise RuntimeError(f"This thread is not allocating to pool {(0, number)}")
    numbers.remove(number)
    _C.set_current_pool(index, numbers[-1])


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """Sends this thread's allocations on a device to the pool. The innermost block wins."""
    index = index_of(device)
    begin_allocating(index, pool._number, pool._options)
    try:
        yield
    finally:
        end_allocating(index, pool._number)
        _C.drop_pool(index, pool._number)
