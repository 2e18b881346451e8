"""The C functions of bitsandbytes' CUDA library. Its own Python calls them, and so makes its own allocations.

They get addresses, which are viewed as tensors here. The kernels are in src/torch/ops/quantized.cpp.
"""

import ctypes
import functools
import math
import os
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from keel import Unsupported
from torch_keel._stand_ins.addresses import tensor_at
from torch_keel._stand_ins.use import note_use

_ops: Any = torch.ops._keel

_TYPES = {"fp32": torch.float32, "32": torch.float32, "fp16": torch.float16, "16": torch.float16}
_TYPES |= {"bf16": torch.bfloat16, "uint8": torch.uint8}
_LEVELS = 256
_STATE_BLOCK = 256

# The library never frees managed memory. The driver pages it out when the GPU is full, so here it is the host's.
_managed: list[Tensor] = []


def _at(address: int | None, dtype: torch.dtype, *shape: int) -> Tensor | None:
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    return tensor_at(address, dtype, shape, strides) if address else None


def _floats(address: int | None, *shape: int) -> Tensor | None:
    return _at(address, torch.float32, *shape)


def _bytes(address: int | None, count: int) -> Tensor | None:
    return _at(address, torch.uint8, count)


def _parts(count: int, size: int) -> int:
    return -(-count // size)


def _on_the_default_stream(function: Callable[..., None]) -> Callable[..., None]:
    """These functions take no stream, so a call under another one races as it does on the GPU."""

    @functools.wraps(function)
    def launch(*arguments: Any) -> None:
        with torch.cuda.stream(torch.cuda.default_stream()):
            function(*arguments)

    return launch


@_on_the_default_stream
def _quantize(kind: str, name: str, code: int, x: int, absmax: int, out: int, block: int, count: int) -> None:
    scales, indices = _floats(absmax, _parts(count, block)), _bytes(out, _parts(count, 2 if name else 1))
    _ops.quantize(_at(x, _TYPES[kind], count), None if name else _floats(code, _LEVELS), name, block, scales, indices)


def _dequantize(kind: str, name: str, code: int, x: int, absmax: int, out: int, block: int, count: int, _: int) -> None:
    scales, indices = _floats(absmax, _parts(count, block)), _bytes(x, _parts(count, 2 if name else 1))
    levels = None if name else _floats(code, _LEVELS)
    _ops.dequantize(indices, scales, levels, name, block, _at(out, _TYPES[kind], count))


def _gemm_4bit(kind: str, *arguments: int) -> None:
    x, weight, absmax, nested, nested_code, offset, out, bias, m, n, k, block, quant_type, _ = arguments
    dtype, blocks = _TYPES[kind], _parts(n * k, block)
    _ops.linear_4bit(
        _at(x, dtype, m, k),
        _bytes(weight, _parts(n * k, 2)),
        _floats(absmax, _parts(blocks, _STATE_BLOCK) if nested else blocks),
        *(_bytes(nested, blocks), _floats(nested_code, _LEVELS), _floats(offset, 1)),
        *(None, "fp4" if quant_type == 1 else "nf4", block),
        _at(bias, dtype, n),
        _at(out, dtype, m, n),
    )


def _gemv_4bit(kind: str, n: int, m: int, k: int, x: int, weight: int, absmax: int, code: int, *rest: int) -> None:
    out, block, dtype = rest[0], rest[4], _TYPES[kind]
    operands = _at(x, dtype, m, k), _bytes(weight, _parts(n * k, 2)), _floats(absmax, _parts(n * k, block))
    _ops.linear_4bit(*operands, None, None, None, _floats(code, 16), "", block, None, _at(out, dtype, m, n))


def _gemm_8bit(_: int, m: int, rows: int, n: int, weight: int, x: int, out: int, *rest: int) -> int:
    # In spite of their order, the sizes are the weight's columns, the input's rows and the weight's rows.
    _ops.linear_8bit(_at(x, torch.int8, rows, m), _at(weight, torch.int8, n, m), _at(out, torch.int32, rows, n))
    return 0


def _scale_product(product: int, of_rows: int, of_columns: int, out: int, bias: int, m: int, n: int, _: int) -> None:
    operands = _at(product, torch.int32, m, n), _floats(of_rows, m), _floats(of_columns, n), _at(bias, torch.half, n)
    _ops.scale_product(*operands, _at(out, torch.half, m, n))


def _quantize_rows(x: int, out: int, absmax: int, threshold: float, m: int, n: int, _: int) -> None:
    _ops.quantize_rows(_at(x, torch.half, m, n), threshold, _floats(absmax, m), _at(out, torch.int8, m, n))


@_on_the_default_stream
def _step_32bit(name: str, kind: str, gradient: int, parameter: int, first: int, second: int, *rest: Any) -> None:
    _, most_norm, norm, beta1, beta2, beta3, alpha, eps, decay, step, lr, scale, skips_zeros, count = rest
    _ops.optimizer_step(
        *(name, _at(parameter, _TYPES[kind], count), _at(gradient, _TYPES[kind], count)),
        *(_floats(first, count * (1 + (name == "ademamix"))), _floats(second, count), None, None, None, None),
        *(beta1, beta2, beta3, alpha, eps, decay, float(step), lr, scale, most_norm * norm, skips_zeros),
    )


@_on_the_default_stream
def _step_8bit(name: str, kind: str, parameter: int, gradient: int, first: int, second: int, *rest: Any) -> None:
    beta1, beta2, beta3, alpha, eps, step, lr, code1, code2, absmax1, absmax2, decay, scale, skips_zeros, count = rest
    in_first = count * (1 + (name == "ademamix"))
    _ops.optimizer_step(
        *(name, _at(parameter, _TYPES[kind], count), _at(gradient, _TYPES[kind], count)),
        *(_bytes(first, in_first), _bytes(second, count), _floats(code1, _LEVELS), _floats(code2, _LEVELS)),
        *(_floats(absmax1, _parts(in_first, _STATE_BLOCK)), _floats(absmax2, _parts(count, _STATE_BLOCK))),
        *(beta1, beta2, beta3, alpha, eps, decay, float(step), lr, scale, 0.0, skips_zeros),
    )


def _allocate_managed(size: int) -> int:
    note_use("the host's memory for paged optimizer state, which a GPU holds while it has room")
    _managed.append(torch.empty(size, dtype=torch.uint8, device="cpu"))
    return _managed[-1].data_ptr()


@_on_the_default_stream
def _fill(kind: str, x: int, _: int, value: float, count: int) -> None:
    torch.ops.aten.fill_(_at(x, _TYPES[kind], count), value)


@_on_the_default_stream
def _multiply(x: int, by: int, _: float, count: int) -> None:
    torch.ops.aten.mul_(_floats(x, count), _floats(by, count))


# A pattern's groups are its function's first arguments.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    r"cquantize_blockwise_(fp32|fp16|bf16)_?(fp4|nf4|)": _quantize,
    r"cdequantize_blockwise_(fp32|fp16|bf16)_?(fp4|nf4|)(?:_?i64)?": _dequantize,
    r"cgemm_4bit_(fp32|fp16|bf16)": _gemm_4bit,
    r"cgemm_4bit_inference_naive_(\w+)": _gemv_4bit,
    r"cigemmlt_32": _gemm_8bit,
    r"cdequant_mm_int32_fp16": _scale_product,
    r"cint8_vector_quant": _quantize_rows,
    r"c([a-z]+)32bit_grad_(\w+)": _step_32bit,
    r"c([a-z]+)_8bit_blockwise_grad_(\w+)": _step_8bit,
    r"cget_managed_ptr": _allocate_managed,
    r"cfill_(\w+)": _fill,
    r"c_mul_fp32": _multiply,
    r"cprefetch|get_context": lambda *arguments: 1,
}


class Library:
    """Stands for what ctypes would load. The functions for CPU tensors are those of bitsandbytes' own CPU library."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if "_cpu" in name:
            return getattr(ctypes.CDLL(os.path.join(self._folder, "libbitsandbytes_cpu.so")), name)
        matches = ((re.fullmatch(pattern, name), function) for pattern, function in _FUNCTIONS.items())
        bound = next((functools.partial(function, *match.groups()) for match, function in matches if match), None)

        def call(*arguments: Any) -> Any:
            if bound is None:
                raise Unsupported(f"Keel's stand-in for bitsandbytes' CUDA library does not have {name}")
            note_use("bitsandbytes' CUDA library")
            # The program's modes would not see a C function.
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                return bound(*(getattr(each, "value", each) for each in arguments))

        call.__name__ = name
        setattr(self, name, call)
        return call
