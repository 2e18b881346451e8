"""The events of ``torch.cuda`` and ``torch.npu`` that other processes may record and wait for."""

from typing import Any

import torch

from torch_keel import _C
from torch_keel._api._devices import DeviceLike, index_of
from torch_keel._profile import DEVICE_TYPE


class ShareableEvent(torch.Event):
    """The ordinary event is used too, since it tells the sanitizer of the order within this process."""

    _shared: _C.SharedEvent | None = None
    _index: int | None = None

    @classmethod
    def from_ipc_handle(cls, device: DeviceLike, handle: bytes) -> Any:
        event = cls()
        event._shared, event._index = _C.SharedEvent(handle), index_of(device)
        return event

    def ipc_handle(self) -> bytes:
        if self._shared is None:
            raise RuntimeError("Only an event that was made with interprocess=True has a handle")
        self._index = _C.current_device() if self._index is None else self._index
        return self._shared.handle()

    @property
    def device(self) -> torch.device | None:  # type: ignore[override]
        if self.event_id:
            return super().device
        return None if self._index is None else torch.device(DEVICE_TYPE, self._index)

    def record(self, stream: Any = None) -> None:
        super().record(stream)
        if self._shared:
            self._shared.record(stream or torch.accelerator.current_stream())

    def wait(self, stream: Any = None) -> None:
        super().wait(stream)
        if self._shared:
            self._shared.block(stream or torch.accelerator.current_stream())

    def query(self) -> bool:
        return (self._shared is None or self._shared.query()) and super().query()

    def synchronize(self) -> None:
        if self._shared:
            self._shared.synchronize()
        super().synchronize()
