"""The copies between devices that ``nn.DataParallel`` needs. PyTorch has them only for CUDA."""

from collections.abc import Sequence
from typing import Any

import torch

from torch_keel import _keel


def _broadcast(tensor: torch.Tensor, devices: Sequence[int]) -> list[torch.Tensor]:
    return [tensor.to(index, non_blocking=True) for index in devices]


def _broadcast_coalesced(tensors: Sequence[torch.Tensor], devices: Sequence[int], buffer_size: int) -> Any:
    return [[tensor.to(index, non_blocking=True) for tensor in tensors] for index in devices]


def _scatter(
    tensor: torch.Tensor, devices: Sequence[int], sizes: list[int] | None, dim: int, streams: Sequence[Any] | None
) -> list[torch.Tensor]:
    parts = []
    for position, part in enumerate(tensor.split(sizes, dim) if sizes else tensor.chunk(len(devices), dim)):
        with _keel.stream(streams[position] if streams else None):
            parts.append(part.to(devices[position], non_blocking=True))
    return parts


def _gather(tensors: Sequence[torch.Tensor], dim: int, destination: int | None) -> torch.Tensor:
    device = torch.device("cpu") if destination == -1 else torch.device("keel" if destination is None else destination)
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def install() -> None:
    vars(torch._C).update({f.__name__: f for f in (_broadcast, _broadcast_coalesced, _scatter, _gather)})
