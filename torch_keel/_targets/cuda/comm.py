"""Copies and sums across one process's devices, for ``torch.cuda.comm``, ``torch.cuda.nccl`` and ``DataParallel``."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from keel._patching import patch

_Streams = Sequence[Any] | None
_REDUCTIONS = (torch.add, torch.mul, torch.maximum, torch.minimum)  # The index is NCCL's number.


def _check(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def _check_on_devices(tensors: Sequence[Tensor], role: str) -> None:
    for index, tensor in enumerate(tensors):
        found = f"{role} tensor at index {index} has device '{tensor.device}'"
        _check(tensor.is_cuda, f"Expected all {role} tensors to be CUDA tensors, but {found}")


def _check_shapes(tensors: Sequence[Tensor], like: Tensor, dim: int, fault: str) -> None:
    """They may differ from `like` only along `dim`."""
    for index, tensor in enumerate(tensors):
        others = [size for axis, size in enumerate(tensor.shape) if axis != dim % like.dim()]
        expected = [size for axis, size in enumerate(like.shape) if axis != dim % like.dim()]
        _check(others == expected and tensor.dim() == like.dim(), f"{fault.format(index)}: {list(tensor.shape)}")


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(index, non_blocking=True) for index in devices]


def _broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> Sequence[Tensor]:
    _check_on_devices(out, "output")
    for index, target in enumerate(out):
        _check(
            target.shape == tensor.shape,
            f"Expected all output tensors to have same shape as the source tensor {list(tensor.shape)}, but output "
            f"tensor at index {index} has shape {list(target.shape)}",
        )
    return [target.copy_(tensor, non_blocking=True) for target in out]


def _broadcast_coalesced(tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int) -> list[list[Tensor]]:
    _check(
        all(tensor.get_device() == devices[0] for tensor in tensors), f"All tensors must be on devices[0]: {devices[0]}"
    )
    return [
        list(tensors),
        *([tensor.detach().to(index, non_blocking=True) for tensor in tensors] for index in devices[1:]),
    ]


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: list[int] | None, dim: int, streams: _Streams
) -> list[Tensor]:
    _check(devices, "Expected at least one device to scatter to")
    _check(sizes is None or len(sizes) == len(devices), "Expected devices and chunk_sizes to be of same length")
    parts = []
    for position, part in enumerate(tensor.split(sizes, dim) if sizes else tensor.chunk(len(devices), dim)):
        with torch.cuda.stream(streams[position] if streams else None):
            parts.append(part.to(devices[position], non_blocking=True))
    return parts


def _scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: _Streams) -> Sequence[Tensor]:
    _check(out, "Expected at least one output tensor to scatter to")
    _check_on_devices(out, "output")
    _check_shapes(out, tensor, dim, "Output tensor at index {} has incorrect shape")
    sizes = [target.size(dim) for target in out]
    _check(
        sum(sizes) == tensor.size(dim),
        f"Total size for output tensors along scatter dim {dim % tensor.dim()} does not match source size",
    )
    for position, part in enumerate(tensor.split(sizes, dim)):
        with torch.cuda.stream(streams[position] if streams else None):
            out[position].copy_(part, non_blocking=True)
    return out


def _gathered_shape(tensors: Sequence[Tensor], dim: int) -> list[int]:
    _check(tensors, "Expected at least one tensor to gather from")
    _check_on_devices(tensors, "input")
    _check(
        len({tensor.dim() for tensor in tensors}) == 1,
        "Expected all input tensors to have the same number of dimensions",
    )
    _check_shapes(tensors, tensors[0], dim, "Input tensor at index {} has invalid shape")
    shape = list(tensors[0].shape)
    shape[dim] = sum(tensor.size(dim) for tensor in tensors)
    return shape


def _gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    shape = _gathered_shape(tensors, dim)
    _check(list(out.shape) == shape, f"Expected out tensor to have shape {shape}, but got {list(out.shape)}")
    start = 0
    for tensor in tensors:
        out.narrow(dim, start, tensor.size(dim)).copy_(tensor, non_blocking=out.is_cuda)
        start += tensor.size(dim)
    return out


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    shape = _gathered_shape(tensors, dim)
    index = torch.cuda.current_device() if destination is None else destination
    device = torch.device("cpu") if index == -1 else torch.device("cuda", index)
    formats = {torch._prims_common.suggest_memory_format(tensor) for tensor in tensors}
    order = formats.pop() if len(formats) == 1 else torch.contiguous_format
    return _gather_out(tensors, torch.empty(shape, dtype=tensors[0].dtype, device=device, memory_format=order), dim)


def _reduced(inputs: Sequence[Tensor], op: int, device: torch.device) -> Tensor:
    return functools.reduce(_REDUCTIONS[op], [tensor.to(device, non_blocking=True) for tensor in inputs])


def _deliver(outputs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for output, value in zip(outputs, values, strict=True):
        output.copy_(value.view_as(output), non_blocking=True)


def _on_streams(collective: Any) -> Any:
    """Gives a function NCCL's last two arguments."""

    def run(*arguments: Any) -> None:
        *own, streams, _communicators = arguments
        with torch.no_grad(), contextlib.ExitStack() as stack:
            for stream in streams or ():
                stack.enter_context(torch.cuda.stream(stream))
            collective(*own)

    return run


def install() -> None:
    patch.add(
        torch._C,
        **{
            f.__name__: f
            for f in (_broadcast, _broadcast_out, _broadcast_coalesced, _scatter, _scatter_out, _gather, _gather_out)
        },
        _nccl_reduce=_on_streams(lambda inputs, out, root, op: _deliver([out], [_reduced(inputs, op, out.device)])),
        _nccl_all_reduce=_on_streams(
            lambda inputs, out, op: _deliver(out, [_reduced(inputs, op, out[0].device)] * len(out))
        ),
        _nccl_broadcast=_on_streams(lambda tensors, root: _deliver(tensors, [tensors[root]] * len(tensors))),
        _nccl_all_gather=_on_streams(
            lambda inputs, out: _deliver(out, [_gather([each.flatten() for each in inputs], 0, None)] * len(out))
        ),
        _nccl_reduce_scatter=_on_streams(
            lambda inputs, out, op: _deliver(out, _reduced(inputs, op, out[0].device).flatten().chunk(len(out)))
        ),
    )
