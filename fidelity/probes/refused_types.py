"""Prints which of ATen's operators refuse which types in all of OpInfo's samples, and the name of the kernel."""

import contextlib
import itertools
import json
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from operators import database, is_inexact
from samples import arguments_on, tensors_in
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.utils._python_dispatch import TorchDispatchMode

# By the names that C++ gives them.
_TYPES = {
    torch.bool: "Bool",
    torch.uint8: "Byte",
    torch.int8: "Char",
    torch.int16: "Short",
    torch.int32: "Int",
    torch.int64: "Long",
    torch.float8_e4m3fn: "Float8_e4m3fn",
    torch.float8_e5m2: "Float8_e5m2",
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.float32: "Float",
    torch.float64: "Double",
    torch.complex32: "ComplexHalf",
    torch.complex64: "ComplexFloat",
    torch.complex128: "ComplexDouble",
}


def deciding_type(op: Any, args: Any, kwargs: Any) -> torch.dtype | None:
    """As in src/torch/targets/cuda/checks.cpp."""
    tensors = tensors_in((args, kwargs))
    given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    if not tensors or given.get("dtype") or not all(t.numel() and t.layout == torch.strided for t in tensors):
        return None
    first = tensors[0].dtype
    if torch.Tag.pointwise not in op.tags:
        return None if any(t.dtype != first and is_inexact(t.dtype) for t in tensors) else first
    numbers = [given.get(each.name) for each in op._schema.arguments if each.type == torch.NumberType.get()]
    with contextlib.suppress(RuntimeError):
        operands = [*tensors, *numbers, *(each for each in args[:2] if isinstance(each, float | complex))]
        return elementwise_dtypes(*operands, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)[1]
    return None


class Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.kernels: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)  # None stands for success.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, dtype = op.overloadpacket.__name__.removesuffix("_"), deciding_type(op, args, kwargs or {})
        type_name = _TYPES.get(dtype) if dtype else None
        try:
            result = op(*args, **(kwargs or {}))
        except RuntimeError as error:
            if type_name and (kernel := re.match(rf'"(.*)" not implemented for \'{type_name}\'', str(error))):
                self.kernels[name, type_name][kernel[1]] += 1
            raise
        if type_name:
            self.kernels[name, type_name][None] += 1
        return result


def calls(op: Any, dtype: torch.dtype) -> Iterator[tuple[Any, Any]]:
    with contextlib.suppress(Exception):  # Not every type has samples.
        differentiable = op.supports_autograd and is_inexact(dtype) and dtype.itemsize > 1
        samples = list(itertools.islice(op.sample_inputs_func(op, "cpu", dtype, differentiable), 40))
        yield from (arguments_on("cuda", op, sample) for sample in samples[:: max(1, len(samples) // 6)])


def main() -> None:
    warnings.simplefilter("ignore")
    torch.autograd.set_multithreading_enabled(False)
    watcher, ops = Watcher(), database().values()
    torch._C._set_cudnn_enabled(False)  # PyTorch's own kernels give the names.
    torch.backends.cuda.enable_cudnn_sdp(False)
    for op, dtype in itertools.product(ops, _TYPES):
        for args, kwargs in calls(op, dtype):
            with contextlib.suppress(Exception), watcher:
                outputs = [output for output in tensors_in(op.op(*args, **kwargs)) if output.requires_grad]
                torch.autograd.backward(outputs, [output.detach() for output in outputs])
    refused: dict[str, dict[str, str | None]] = defaultdict(dict)
    for (name, type_name), kernels in watcher.kernels.items():
        if None not in kernels:
            refused[name][type_name] = kernels.most_common(1)[0][0]
    print("\n" + json.dumps(refused))


if __name__ == "__main__":
    main()
