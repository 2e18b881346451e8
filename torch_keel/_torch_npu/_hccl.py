"""``ProcessGroupHCCL``, which is Keel's backend under that name."""

from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend

from keel._patching import patch
from torch_keel import _C

from ._refusals import refusal

ProcessGroupHCCL = _C.ProcessGroupHCCL


class Options(Backend.Options):
    """These options tune HCCL's kernels, so Keel only stores them."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        super().__init__("hccl", dist.constants.default_pg_timeout)
        self.is_high_priority_stream = is_high_priority_stream
        self.hccl_config: dict[str, Any] = {}


def _create(options: Any, backend_options: object) -> Any:
    world_ranks = options.global_ranks_in_group or list(range(options.group_size))
    return ProcessGroupHCCL(options.store, options.group_rank, world_ranks, options.timeout, options.group_id)


def _get_stream_id(self: Any, p2p: bool = False, peer: int = -1) -> int:
    device = torch.device("npu", _C.current_device())
    return int(self._pair_stream_id(device, peer) if p2p else self.get_coll_stream_id(device))


def install() -> None:
    members = {
        "Options": Options,
        "get_p2p_stream_id": lambda self, device, peer, is_batched: self._pair_stream_id(device, peer),
        "_get_stream_id": _get_stream_id,
        **dict.fromkeys(("get_hccl_comm", "get_hccl_comm_name"), refusal("HCCL's own communicator")),
    }
    for name, member in members.items():
        setattr(ProcessGroupHCCL, name, member)
    dist.Backend.register_backend("hccl", _create, extended_api=True, devices=["npu"])
    patch.wrap(dist.Backend, "default_device_backend_map", lambda backends: backends | {"npu": "hccl"})
    patch.add(dist, is_hccl_available=lambda: True)
