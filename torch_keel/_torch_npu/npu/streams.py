"""torch_npu's streams and events."""

import ctypes
import types
from typing import Any, NoReturn, cast

import torch

from torch_keel import _C
from torch_keel._api import streams
from torch_keel._api._devices import DeviceLike, device_count
from torch_keel._api._shared_events import ShareableEvent
from torch_keel._api.streams import StreamContext as StreamContext
from torch_keel._api.streams import stream as stream
from torch_keel._profile import DEVICE_TYPE_NUMBER

from .._refusals import refuse

_STREAMS_PER_DEVICE = 256


class Event(ShareableEvent):
    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> Any:
        if interprocess and enable_timing:
            raise RuntimeError("An event between processes cannot have timing")
        event = super().__new__(cls, "npu", enable_timing=enable_timing, blocking=blocking)
        event._shared = _C.SharedEvent() if interprocess else None
        return event

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return Event.from_ipc_handle, (self.device or _C.current_device(), self.ipc_handle())

    @property
    def npu_event(self) -> int:
        return self.event_id

    def elapsed_time(self, end_event: torch.Event) -> float:
        self.synchronize()
        end_event.synchronize()
        return _C.elapsed_time(self, end_event)

    def recorded_time(self) -> NoReturn:
        refuse("An event's own timestamp")

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Event {f'{self.event_id:#x}' if self.event_id else 'uninitialized'}>"


class Stream(streams.Stream):
    def __new__(
        cls, device: DeviceLike = None, priority: int = 0, is_sync_launch: bool = False, **identity: int
    ) -> Any:
        """A launch on Keel never passes through a queue of the host's, so ``is_sync_launch`` changes nothing."""
        if identity:
            identity.setdefault("device_index", 0)
            exists = identity["stream_id"] in range(_STREAMS_PER_DEVICE) and identity["device_index"] in range(
                device_count()
            )
            if not exists or identity["device_type"] != DEVICE_TYPE_NUMBER:
                raise RuntimeError(f"There is no NPU stream with {identity}")
        return super().__new__(cls, device, priority, **identity)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def npu_stream(self) -> int:
        """Stands for an aclrtStream, which is never null."""
        return (self.device_index + 1) << 16 | self.stream_id << 4

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        event.wait(self)

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} npu_stream={self.npu_stream:#x}>"


class ExternalStream(Stream):
    """From ``npurt().npuStreamCreate`` or another stream's ``npu_stream``. The host cannot wait for it."""

    def __new__(cls, stream_ptr: int, device: DeviceLike = None) -> Any:
        index, stream_id = (stream_ptr >> 16) - 1, stream_ptr >> 4 & 0xFF
        if stream_ptr & 0xF00F or index not in range(device_count()):
            refuse(f"A stream that another library has made ({stream_ptr:#x})")
        return super().__new__(cls, stream_id=stream_id, device_index=index, device_type=DEVICE_TYPE_NUMBER)

    def synchronize(self) -> NoReturn:
        raise RuntimeError("An external stream is not supported in NPUStream::synchronize()")

    def query(self) -> NoReturn:
        raise RuntimeError("Cannot query an external stream")


def current_stream(device: DeviceLike = None) -> Stream:
    return cast(Stream, streams.current_stream(device))  # That module has been given these classes.


def default_stream(device: DeviceLike = None) -> Stream:
    return cast(Stream, streams.default_stream(device))


def _create_stream(address: int) -> int:
    ctypes.c_void_p.from_address(address).value = Stream().npu_stream
    return 0


def npurt() -> types.SimpleNamespace:
    """ACL's calls that torch_npu binds. A stream that is destroyed goes back to the pool."""
    return types.SimpleNamespace(npuStreamCreate=_create_stream, npuStreamDestroy=lambda handle: 0)
