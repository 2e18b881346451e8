"""The parts of the CUDA runtime and of NVTX that PyTorch binds."""

import ctypes
import enum
import itertools
import threading
import types

import torch

from keel._patching import patch
from torch_keel import _C, _api


class _Error(enum.IntEnum):
    success = 0
    invalid_argument = 1
    out_of_memory = 2
    already_registered = 712
    not_registered = 713


_MESSAGES = {
    _Error.success: "no error",
    _Error.invalid_argument: "invalid argument",
    _Error.out_of_memory: "out of memory",
    _Error.already_registered: "part or all of the requested memory range is already mapped",
    _Error.not_registered: "pointer does not correspond to a registered memory region",
}


def _register(address: int, size: int, flags: int) -> _Error:
    if address == 0 or size == 0:
        return _Error.invalid_argument
    return _Error.success if _C.register_host_memory(address, size) else _Error.already_registered


def _unregister(address: int) -> _Error:
    return _Error.success if _C.unregister_host_memory(address) else _Error.not_registered


def _create_stream(address: int) -> _Error:
    ctypes.c_void_p.from_address(address).value = torch.cuda.Stream().cuda_stream
    return _Error.success


class _Nvtx(threading.local):
    """No NVIDIA tool can be listening, and then CUDA's own calls only keep count."""

    _ids = itertools.count()
    _depth = 0

    def rangePushA(self, message: str) -> int:
        self._depth += 1
        return self._depth - 1

    def rangePop(self) -> int:
        self._depth -= 1
        return self._depth

    def rangeStartA(self, message: str, stream: int = 0) -> int:
        return next(self._ids)

    def rangeEnd(self, range_id: int, stream: int = 0) -> None:
        pass

    def markA(self, message: str) -> None:
        pass

    deviceRangeStart = rangeStartA
    deviceRangeEnd = rangeEnd


def install() -> None:
    cudart = types.SimpleNamespace(
        cudaError=_Error,
        cudaGetErrorString=_MESSAGES.__getitem__,
        cudaMemGetInfo=_api.mem_get_info,
        cudaHostRegister=_register,
        cudaHostUnregister=_unregister,
        cudaProfilerStart=lambda: _Error.success,
        cudaProfilerStop=lambda: _Error.success,
        cudaStreamCreate=_create_stream,
        cudaStreamDestroy=lambda handle: _Error.success,  # It goes back to the pool.
    )
    patch.add(torch._C, _cudart=cudart, _nvtx=_Nvtx())
