"""What the interpreter lacks. It keeps bfloat16 as integers, and would add those; and it has no libdevice."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, interpreter_semantic

from keel._patching import patch

_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            "ceil",
            "cos",
            "cosh",
            "exp",
            "exp2",
            "expm1",
            "floor",
            "fmod",
            "hypot",
            "isinf",
            "isnan",
            "log",
            "log10",
            "log1p",
            "log2",
            "rint",
            "sin",
            "sinh",
            "sqrt",
            "tan",
            "tanh",
            "trunc",
        )
    },
    **{name: getattr(np, f"arc{name[1:]}") for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    "abs": np.abs,
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "nearbyint": np.rint,
    "pow": np.power,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def _is_bfloat16(value: Any) -> bool:
    return isinstance(value, TensorHandle) and value.dtype.scalar == tl.bfloat16 and value.data.dtype == np.uint16


def _widened(value: Any) -> Any:
    return (
        TensorHandle((value.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
        if _is_bfloat16(value)
        else value
    )


def _narrowed(values: Any) -> Any:
    """Rounds to the nearest bfloat16, with ties to even."""
    floats = np.asarray(values, dtype=np.float32)
    bits = floats.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return TensorHandle(np.where(np.isnan(floats), 0x7FC0, rounded).astype(np.uint16), tl.bfloat16)


def _in_float32(method: Callable[..., Any], *, narrows: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def compute(builder: Any, *operands: Any) -> Any:
        result = method(builder, *map(_widened, operands))
        is_narrow = narrows and result.data.dtype == np.float32 and any(map(_is_bfloat16, operands))
        return _narrowed(result.data) if is_narrow else result

    return compute


def _converting(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def convert(builder: Any, source: Any, kind: Any, *rounding: Any) -> Any:
        source = _widened(source)
        if kind.scalar != tl.bfloat16:
            return source if source.dtype.scalar == kind.scalar else method(builder, source, kind, *rounding)
        wide = source if source.dtype.scalar == tl.float32 else method(builder, source, tl.float32, *rounding)
        return _narrowed(wide.data)

    return convert


def _from_numpy(name: str) -> Callable[..., Any]:
    def compute(*operands: Any, **_: Any) -> Any:
        if name not in _LIBDEVICE:
            raise NotImplementedError(f"it has no libdevice.{name}")
        tensors = [interpreter_semantic.to_tensor(operand) for operand in operands]
        first = max(tensors, key=lambda tensor: tensor.handle.data.size)
        values = _LIBDEVICE[name](*(_widened(tensor.handle).data for tensor in tensors))
        if values.dtype == bool:
            handle = TensorHandle(values, tl.int1)
        else:
            is_narrow = _is_bfloat16(first.handle)
            handle = (
                _narrowed(values) if is_narrow else TensorHandle(values.astype(first.handle.data.dtype), first.dtype)
            )
        return tl.tensor(handle, tl.block_type(handle.dtype, first.shape) if first.type.is_block() else handle.dtype)

    return compute


def install() -> None:
    builder = InterpreterBuilder
    for name in ("binary_op", "unary_op", "ternary_op", "create_fma", "create_dot"):
        patch.wrap(builder, name, functools.partial(_in_float32, narrows=name != "create_dot"))
    for name in ("cast_impl", "create_fp_to_fp"):
        patch.wrap(builder, name, _converting)
    patch.add(builder, get_bf16=lambda self, value: _narrowed([value]))
    functions = {name: _from_numpy(name) for name, _ in inspect.getmembers(libdevice, inspect.isfunction)}
    patch.replace(libdevice, **functions)
    patch.add(cuda_libdevice, **functions)
