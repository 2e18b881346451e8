"""``--ranks``: what a rank gets from a broadcast, or as an object that is sent to it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from keel import Unsupported
from keel._patching import patch
from torch_keel import _C
from torch_keel._fit import other_ranks

# Tensors of more numbers than these are a model's or a batch's, and steer no program.
_MOST_REAL_NUMBERS = 64
_MOST_INTEGER_BYTES = 1 << 20


def _members(group: Any) -> list[int]:
    if group is dist.GroupMember.NON_GROUP_MEMBER:
        return []
    return dist.get_process_group_ranks(group or dist.group.WORLD)


def _in_the_world(rank: int | None, rank_in_group: int | None, group: Any) -> int | None:
    return rank if rank_in_group is None else _members(group)[rank_in_group]


def _from_rank_0(kind: Any, source: int | None, group: Any, own: Callable[[], list[Any] | None]) -> list[Any] | None:
    """Gives what this rank should now have. Only rank 0 is played for it, since each rank costs a whole run."""
    members = _members(group)
    topic = kind, tuple(members)
    if not members or source == dist.get_rank():
        if source == 0 and other_ranks.is_heard_by(members):
            other_ranks.tell(topic, own())
        return None
    told = other_ranks.ask(0, topic) if source == 0 else None
    if told is None:
        _C.note_doubt("its own value in a broadcast")
    return told


def _broadcasting(broadcast: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(broadcast)
    def from_a_played_rank(
        tensor: torch.Tensor,
        src: int | None = None,
        group: Any = None,
        async_op: bool = False,
        group_src: int | None = None,
    ) -> Any:
        is_small = (
            tensor.numel() <= _MOST_REAL_NUMBERS if tensor.is_floating_point() else tensor.nbytes <= _MOST_INTEGER_BYTES
        )
        source = _in_the_world(src, group_src, group) if _members(group) else dist.get_rank()
        if is_small and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
            kind = tensor.dtype, tensor.numel()
            told = _from_rank_0(kind, source, group, lambda: [tensor.detach().cpu()] if _C.is_known(tensor) else None)
            if told:
                tensor.detach().copy_(told[0].reshape(tensor.shape))
        elif source != dist.get_rank() and tensor.numel():
            _C.forget(tensor)
        return broadcast(tensor, src, group, async_op, group_src)

    return from_a_played_rank


def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Any = None, device: Any = None, group_src: int | None = None
) -> None:
    if _members(group):
        source = _in_the_world(src, group_src, group) or 0
        object_list[:] = _from_rank_0(len(object_list), source, group, lambda: object_list) or object_list


def send_objects(objects: list[Any], to: int) -> None:
    if other_ranks.is_heard_by([to]):
        other_ranks.tell("sent", objects)


def receive_objects(source: int | None) -> list[Any] | None:
    return None if source is None else other_ranks.ask(source, "sent")


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Any = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    send_objects(object_list, _in_the_world(dst, group_dst, group) or 0)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int | None:
    source = _in_the_world(src, group_src, group)
    if (objects := receive_objects(source)) is None:
        raise Unsupported("Under --ranks an object can be received only from a lower rank that is named, and sends it")
    object_list[:] = objects
    return source


def install() -> None:
    broadcast = _broadcasting(dist.broadcast)
    for module in (dist, dist.distributed_c10d):
        patch.replace(
            module,
            broadcast=broadcast,
            broadcast_object_list=broadcast_object_list,
            send_object_list=send_object_list,
            recv_object_list=recv_object_list,
        )
