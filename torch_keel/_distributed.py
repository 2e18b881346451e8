"""Registers the c10d backend ``keel`` and symmetric memory."""

import atexit
import sys
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore

from torch_keel import _C


def _create(options: Any, backend_options: object) -> Any:
    rank, size, timeout = options.group_rank, options.group_size, options.timeout

    def make_gloo() -> Any:
        return dist.ProcessGroupGloo(PrefixStore("gloo", options.store), rank, size, timeout)

    world_ranks = options.global_ranks_in_group or list(range(size))
    return _C.create_process_group(options.store, rank, world_ranks, timeout, make_gloo)


def _leave() -> None:
    # After an uncaught exception the other ranks should hear at once, whatever is still queued.
    _C.leave_ranks(not hasattr(sys, "last_value"))


def register() -> None:
    _C.register_symmetric_memory()
    _C.register_ddp_timer()
    dist.Backend.register_backend("keel", _create, extended_api=True, devices=["keel"])
    atexit.register(_leave)
