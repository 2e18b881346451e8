"""Settings that tune CANN's kernels. Keel checks them and keeps them, and computes the same."""

import operator
import types
from typing import Any

import torch

from torch_keel import _C

from ._devices import device_count, get_device_properties

__all__ = [
    "are_compatible_impl_enabled",
    "config",
    "conv",
    "get_device_limit",
    "get_stream_limit",
    "is_jit_compile_false",
    "matmul",
    "reset_stream_limit",
    "set_compile_mode",
    "set_device_limit",
    "set_op_timeout_ms",
    "set_option",
    "set_stream_limit",
    "use_compatible_impl",
]

config = types.SimpleNamespace(allow_internal_format=False)
conv = types.SimpleNamespace(allow_hf32=True)
matmul = types.SimpleNamespace(allow_hf32=False)

_options: dict[str, Any] = {}
_limits: dict[int | torch.Stream, dict[str, int]] = {}


def set_option(option: dict[str, Any]) -> None:
    if not isinstance(option, dict):
        raise TypeError(f"npu option must be a dict, but got {type(option).__name__}")
    _options.update(option)
    if "jitCompile" in option:
        _C.set_jit_compile(option["jitCompile"] == "enable")


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    return not _C.is_jit_compile_on()


def use_compatible_impl(is_enable: bool) -> None:
    _options["compatible"] = bool(is_enable)


def are_compatible_impl_enabled() -> bool:
    return bool(_options.get("compatible"))


def set_op_timeout_ms(timeout: int) -> None:
    if operator.index(timeout) < 0:
        raise OverflowError("can't convert negative value to unsigned int")
    if timeout >= 2**32:
        raise RuntimeError(f"Overflow when unpacking the timeout {timeout}: it has 32 bits")
    _options["timeout"] = timeout


def _check(device: int) -> None:
    if type(device) is not int:
        raise TypeError(f"device must be an int, but got {type(device).__name__}")
    if device not in range(device_count()):
        raise AssertionError(f"Invalid device id {device}")


def _limit(owner: int | torch.Stream, cube: int, vector: int) -> None:
    given = {"cube_core_num": cube, "vector_core_num": vector}
    _limits.setdefault(owner, {}).update({name: count for name, count in given.items() if count != -1})


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    _check(device)
    _limit(device, cube_num, vector_num)


def get_device_limit(device: int) -> dict[str, int]:
    _check(device)
    whole = get_device_properties(device)
    return {"cube_core_num": whole.cube_core_num, "vector_core_num": whole.vector_core_num} | _limits.get(device, {})


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    _limit(stream, cube_num, vector_num)


def get_stream_limit(stream: torch.Stream) -> dict[str, int]:
    return get_device_limit(stream.device_index) | _limits.get(stream, {})


def reset_stream_limit(stream: torch.Stream) -> None:
    _limits.pop(stream, None)
