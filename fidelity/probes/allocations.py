"""Prints what each call in calls.txt takes from the device's allocator and gives back, in order.

"+N" asks for N bytes, and "-K" frees the call's K-th block. After "|" comes the backward pass, if there is one.
Arguments name another file of calls.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves


def _maker(dtype: torch.dtype) -> Callable[..., torch.Tensor]:
    def make(*sizes: int, grad: bool = dtype.is_floating_point) -> torch.Tensor:
        return torch.zeros(sizes, dtype=dtype, device="cuda", requires_grad=grad)

    return make


def _attention(backend: SDPBackend) -> Callable[..., torch.Tensor]:
    def attend(*tensors: Any, **options: Any) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)

    return attend


def _deterministic(function: Callable[..., torch.Tensor], *arguments: Any) -> torch.Tensor:
    torch.use_deterministic_algorithms(True)
    try:
        return function(*arguments)
    finally:
        torch.use_deterministic_algorithms(False)


_TYPES = {"f": "float32", "h": "float16", "b": "bfloat16", "d": "float64", "i": "int64", "i32": "int32", "m": "bool"}
_NAMES = {letter: _maker(getattr(torch, name)) for letter, name in _TYPES.items()} | {
    "torch": torch,
    "F": torch.nn.functional,
    "deterministic": _deterministic,
    "flash": _attention(SDPBackend.FLASH_ATTENTION),
    "efficient": _attention(SDPBackend.EFFICIENT_ATTENTION),
    "math": _attention(SDPBackend.MATH),
}


def traced(action: Callable[[], Any]) -> tuple[Any, str]:
    torch.cuda.memory._record_memory_history(context=None, clear_history=True)
    result = action()
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    ordinals: dict[int, int] = {}
    words: list[str] = []
    for event in trace:
        if event["action"] == "alloc":
            ordinals[event["addr"]] = sum(word[0] == "+" for word in words) + 1
            words.append(f"+{event['size']}")
        elif event["action"] == "free_requested" and event["addr"] in ordinals:
            words.append(f"-{ordinals.pop(event['addr'])}")
    return result, " ".join(words)


def observe(line: str) -> str:
    """The line makes some tensors, and after its last semicolon calls something."""
    setup, _, call = line.rpartition(";")
    names = dict(_NAMES)
    exec(setup, names)
    torch._C._cuda_clearCublasWorkspaces()
    results, forward = traced(lambda: eval(call.strip(), names))
    outputs = [each for each in tree_leaves(results) if isinstance(each, torch.Tensor) and each.requires_grad]
    if not outputs:
        return forward
    inputs = [each for each in names.values() if isinstance(each, torch.Tensor) and each.requires_grad]
    # As after sum().backward(), where the line asks for it.
    gradients = [each.new_ones(()).expand_as(each) if "# spread" in call else torch.ones_like(each) for each in outputs]
    return f"{forward} | {traced(lambda: torch.autograd.grad(outputs, inputs, gradients, allow_unused=True))[1]}"


def main() -> None:
    calls = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("calls.txt")
    for line in calls.read_text().splitlines():
        if line and not line.startswith("#"):
            try:
                print(f"{line}\n    {observe(line)}")
            except RuntimeError as error:
                print(f"{line}\n    {str(error).splitlines()[0]}")


if __name__ == "__main__":
    main()
