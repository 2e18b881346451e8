"""Streams and events."""

import math
from typing import TYPE_CHECKING, Any

import torch

from keel import Unsupported
from torch_keel import _C
from torch_keel._api._devices import DeviceLike, current_device, index_of, set_device
from torch_keel._api._unsupported import refuse_if_set
from torch_keel._profile import DEVICE_TYPE, DEVICE_TYPE_NUMBER

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "Event",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "set_stream",
    "sleep",
    "stream",
]


class _EventType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Event and type(instance) is torch.Event:
            return instance.device.type == DEVICE_TYPE
        return super().__instancecheck__(instance)


class Event(torch.Event, metaclass=_EventType):
    """A point in a stream that the host and other streams can wait for."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> Any:
        if interprocess:
            raise Unsupported("Keel's events cannot be shared between processes")
        refuse_if_set("Event", external=external)
        # PyTorch's record_event() and elapsed_time() refuse instances of a subclass.
        kind = torch.Event if cls is Event else cls
        return torch.Event.__new__(kind, DEVICE_TYPE, enable_timing=enable_timing, blocking=blocking)


class Stream(torch.Stream):
    """A queue of work that runs in order, and independently of other streams.

    As on CUDA, new streams come in turn from a pool of 32 for each device and priority.
    """

    def __new__(cls, device: DeviceLike = None, priority: int = 0, **identity: int) -> "Self":
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, torch.device(DEVICE_TYPE, index_of(device)), priority=priority)

    def __init__(self, device: DeviceLike = None, priority: int = 0, **identity: int) -> None:
        pass

    @property
    def priority(self) -> int:
        return _C.stream_priority(self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The least and the greatest priority."""
        return 0, -1

    def __repr__(self) -> str:
        return f"<torch.keel.Stream device={self.device} stream_id={self.stream_id}>"


def _stream_at(device_index: int, stream_id: int) -> Stream:
    return Stream(stream_id=stream_id, device_index=device_index, device_type=DEVICE_TYPE_NUMBER)


def current_stream(device: DeviceLike = None) -> Stream:
    """This thread's current stream on a device."""
    index = index_of(device)
    return _stream_at(index, _C.current_stream_id(index))


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that is current on a device until another is set."""
    return _stream_at(index_of(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes a stream, and its device, current for this thread. ``None`` does nothing."""
    if stream is not None:
        index_of(stream.device)
        torch.accelerator.set_stream(stream)


class StreamContext:
    """Makes a stream, and its device, current inside a ``with`` block. ``None`` does nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._previous: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous.append((current_device(), current_stream(self.stream.device)))
            set_stream(self.stream)

    def __exit__(self, *exc_info: object) -> None:
        if self.stream is not None:
            device, stream = self._previous.pop()
            set_stream(stream)
            set_device(device)


def stream(stream: torch.Stream | None) -> StreamContext:
    """A context manager that makes a stream current."""
    return StreamContext(stream)


def sleep(seconds: float) -> None:
    """Queues a delay on the current stream. It returns at once, and the delay uses no CPU."""
    if not (math.isfinite(seconds) and seconds >= 0):
        raise ValueError(f"sleep() needs a finite number of seconds that is not negative, but got {seconds}")
    _C.sleep(seconds)
