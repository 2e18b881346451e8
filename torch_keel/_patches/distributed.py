"""Registers the c10d backend ``keel`` and symmetric memory."""

import atexit
import functools
import sys
from collections.abc import Callable
from datetime import timedelta
from types import ModuleType
from typing import Any, NoReturn

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from keel._patching import patch
from keel._run import notes
from keel._run.exits import fail_at_exit_if, wrap_os_exit
from keel._suppressions import pytorch_pipeline_warm_up
from torch_keel import _C, _releases
from torch_keel._api._rebinding import with_globals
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
    backends = {"put_signal": "NCCL", "wait_signal": "NCCL"} if _releases.HAS_SYMMETRIC_SIGNALS else {}
    backends |= {"get": "NVSHMEM"} if _releases.HAS_SYMMETRIC_GET else {}
    for name, backend in backends.items():
        patch.wrap(module, name, functools.partial(_seeing_backend, backend))


def _seeing_backend(backend: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(with_globals(function, get_backend=lambda device: backend), function)


def _marking_the_warm_up(launch_batch: Callable[..., object]) -> Callable[..., object]:
    """A pipeline's warm-up has a harmless race. This gives its launches the frame that a built-in suppression names."""

    @functools.wraps(launch_batch)
    def launch(*args: Any, **kwargs: Any) -> object:
        if sys._getframe(1).f_code.co_name in ("_initialize_stage", "_initialize_stages"):
            return pytorch_pipeline_warm_up(functools.partial(launch_batch, *args, **kwargs))
        return launch_batch(*args, **kwargs)

    return launch


def register() -> None:
    _C.register_symmetric_memory()
    _C.register_ddp_timer()
    _C.watch_host_meetings()
    _C.set_gloo_maker(_make_gloo)
    dist.Backend.register_backend("keel", _create, extended_api=True, devices=[DEVICE_TYPE])
    patch.on_import("torch.distributed._symmetric_memory", _accept_the_backend)
    if not _releases.WARMS_UP_PIPELINES_WITHOUT_A_RACE:
        patch.on_import(
            "torch.distributed.pipelining.schedules", lambda it: patch.wrap(it, "_batch_p2p", _marking_the_warm_up)
        )


def leave_at_exit() -> None:
    """Call it last, so that the work which it finishes comes before any other summary."""
    fail_at_exit_if(_report_unheard_deadlock)
    atexit.register(_leave)
    wrap_os_exit(_telling_the_ranks)
