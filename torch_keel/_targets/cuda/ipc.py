"""CUDA tensors between processes, as ``torch.multiprocessing`` sends them."""

import atexit
import sys
import threading
import time
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C
from torch_keel._targets.cuda.refusals import refuse

_SECONDS_BETWEEN_LOOKS = 0.02

_lock = threading.RLock()
# What has been sent stays allocated until its receiver lets go of it.
_sent: dict[bytes, torch.UntypedStorage] = {}
_events: dict[torch.Stream, _C.SharedEvent] = {}
_collector: threading.Thread | None = None


def _collect() -> None:
    with _lock:
        for handle in [handle for handle in _sent if _C.is_released(handle)]:
            del _sent[handle]


def _collect_until_all_are_back() -> None:
    global _collector
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS + len(_sent) / 10_000)
        with _lock:
            _collect()
            if not _sent:
                _collector = None
                return


def _warn_of_receivers() -> None:
    if not _C.is_forked():
        _collect()
        if _sent:
            print(
                "Warning: Producer process has been terminated before all shared CUDA tensors released. "
                "See Note [Sharing CUDA tensors]",
                file=sys.stderr,
            )


def _share(storage: torch.UntypedStorage) -> tuple[Any, ...]:
    """The receiver gets the handle of the memory, whether its values are known, and an event to wait for."""
    global _collector
    address, size, settings = storage.data_ptr(), storage.nbytes(), _C.describe_settings()
    if size == 0:
        return storage.device.index, None, 0, 0, None, 0, None, False
    if _C.describe_driver()["name"] != "host":
        refuse("With this driver, sending a CUDA tensor to another process")
    if not _C.is_device_memory(address):
        raise RuntimeError(
            "Attempted to send CUDA tensor received from another process; this is not currently supported. "
            "Consider cloning before sending."
        )
    if settings["sanitize"]:
        _C.count_as_written(address, size)  # The receiver may be the one to write it.
    is_known = not settings["dry_run"] or _C.is_known(_bytes_of(storage))
    stream = torch.accelerator.current_stream(storage.device)
    with _lock:
        handle = _C.export_storage(storage)
        _sent[handle] = storage
        event = _events[stream] = _events.get(stream) or _C.SharedEvent()
        event.record(stream)
        if _collector is None:
            _collector = threading.Thread(target=_collect_until_all_are_back, name="keel-ipc", daemon=True)
            _collector.start()
    return storage.device.index, handle, size, 0, b"%d" % is_known, 0, event.handle(), True


def _receive(
    index: int, handle: bytes, size: int, offset: int, is_known: bytes, counter: int, event: bytes, waits: bool
) -> torch.UntypedStorage:
    device = torch.device("cuda", index)
    stream = torch.accelerator.current_stream(device)
    if (storage := _C.import_storage(handle, device)) is None:
        raise torch.AcceleratorError(
            "CUDA error: invalid resource handle\nkeel: the process that sent this tensor has ended, or is this one. "
            "A CUDA tensor is not copied when it is sent, so its producer must outlive the receiver's use of it."
        )
    _C.SharedEvent(event).block(stream)
    if is_known == b"0":
        _C.forget(_bytes_of(storage))
    return storage


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def install() -> None:
    patch.replace(
        torch.UntypedStorage,
        _share_cuda_=_share,
        _new_shared_cuda=staticmethod(_receive),
        # Each sending has its own handle, so this is called only for one that is still in use.
        _release_ipc_counter_cuda=staticmethod(lambda *args, **kwargs: None),
    )
    patch.add(torch._C, _cuda_ipc_collect=_collect)
    atexit.register(_warn_of_receivers)
