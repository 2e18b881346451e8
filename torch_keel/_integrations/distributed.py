"""Registers the c10d backend ``keel`` and symmetric memory."""

import atexit
import functools
import os
import posix
import sys
from collections.abc import Callable
from datetime import timedelta
from types import ModuleType
from typing import Any, NoReturn

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from keel._boot import notes
from keel._boot.exits import fail_at_exit_if
from keel._boot.imports import after_import
from torch_keel import _C, _releases
from torch_keel._api._rebinding import rebound
from torch_keel._profile import DEVICE_TYPE


def _make_gloo(store: Store, rank: int, size: int, timeout: timedelta) -> Any:
    return dist.ProcessGroupGloo(PrefixStore("gloo", store), rank, size, timeout)


def _create(options: Any, backend_options: object) -> Any:
    world_ranks = options.global_ranks_in_group or list(range(options.group_size))
    return _C.create_process_group(options.store, options.group_rank, world_ranks, options.timeout, options.group_id)


def _leave() -> None:
    _C.note_ending()
    # After an uncaught exception the other ranks should hear at once, whatever is still queued.
    _C.leave_ranks(not hasattr(sys, "last_value"))


def _telling_the_ranks(leave: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    """Forked ranks end through ``os._exit``, which runs no handler. Their peers must not take that for a crash."""

    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        try:
            _C.note_exit_status(status)
        finally:
            leave(status)

    return _exit


def _report_unheard_deadlock() -> bool:
    if hasattr(sys, "last_value") or not (report := _C.unheard_deadlock()):
        return False
    print(f"\nkeel: the program never waited for this {report.decode(errors='replace')}", file=sys.stderr)
    notes.leave("unheard")
    return True


def _accept_the_backend(module: ModuleType) -> None:
    """These pick an operator by the backend's name. Keel has kernels for the operators of the names given here."""
    for name, backend in (("get", "NVSHMEM"), ("put_signal", "NCCL"), ("wait_signal", "NCCL")):
        if function := getattr(module, name, None):
            accepting = rebound(function, get_backend=lambda device, backend=backend: backend)
            setattr(module, name, functools.update_wrapper(accepting, function))


def _part_the_first_receives(module: ModuleType) -> None:
    """PyTorch's race is harmless, and the sanitizer would report it for every pipeline."""
    shared = module._PipelineStageBase._get_init_p2p_neighbors_ops

    def apart(stage: Any) -> Any:
        transfers = shared(stage)
        for transfer in transfers:
            if transfer.op is dist.irecv:
                transfer.tensor = transfer.tensor.clone()
        return transfers

    module._PipelineStageBase._get_init_p2p_neighbors_ops = apart


def register() -> None:
    _C.register_symmetric_memory()
    _C.register_ddp_timer()
    _C.watch_host_meetings()
    _C.set_gloo_maker(_make_gloo)
    dist.Backend.register_backend("keel", _create, extended_api=True, devices=[DEVICE_TYPE])
    after_import("torch.distributed._symmetric_memory", _accept_the_backend)
    if not _releases.WARMS_UP_PIPELINES_WITHOUT_A_RACE:
        after_import("torch.distributed.pipelining.stage", _part_the_first_receives)


def leave_at_exit() -> None:
    """Call it last, so that the work which it finishes comes before any other summary."""
    fail_at_exit_if(_report_unheard_deadlock)
    atexit.register(_leave)
    vars(os)["_exit"] = vars(posix)["_exit"] = _telling_the_ranks(os._exit)
