"""Memory history and snapshots. As in ``torch.cuda.memory``, most of these names start with an underscore."""

import os
import pickle
import sys
from typing import Any, Literal

from torch_keel import _C
from torch_keel._keel._devices import DeviceLike

_STACK_LEVELS = (None, "state", "alloc", "all")


def _record_memory_history(
    enabled: Literal["state", "all"] | bool | None = "all",
    context: Literal["state", "alloc", "all"] | None = "all",
    stacks: Literal["python", "all"] = "python",
    max_entries: int = sys.maxsize,
    device: DeviceLike = None,
    clear_history: bool = False,
) -> None:
    """Starts or stops recording, on every device.

    ``enabled`` is ``"all"`` for a trace of the last ``max_entries`` events, ``"state"`` for only the stacks of live
    blocks, or ``None``. ``context`` says which events get a stack: live blocks, also allocations, or also frees.
    ``stacks="all"`` adds C++ frames.
    """
    mode = ("all" if enabled else None) if isinstance(enabled, bool) else enabled
    for name, value, accepted in (
        ("enabled", mode, (None, "state", "all")),
        ("context", context, _STACK_LEVELS),
        ("stacks", stacks, ("python", "all")),
    ):
        if value not in accepted:
            raise ValueError(f"{name}={value!r} is not valid: expected one of {accepted}")
    entries = max(1, min(max_entries, sys.maxsize)) if mode == "all" else 0
    _C.record_history(entries, _STACK_LEVELS.index(context) if mode else 0, stacks == "all", clear_history)


def _snapshot(device: DeviceLike = None) -> dict[str, Any]:
    """Every device's segments and trace, in the format of ``torch.cuda.memory._snapshot``."""
    return _C.snapshot(True)


def _dump_snapshot(filename: str | os.PathLike[str] = "dump_snapshot.pickle") -> None:
    """Saves a snapshot for ``keel memory`` or PyTorch's memory viewer."""
    data = pickle.dumps(_snapshot())
    with open(filename, "wb") as file:
        file.write(data)


def memory_snapshot(mempool_id: tuple[int, int] | None = None) -> list[dict[str, Any]]:
    """The segments of every device, or of one pool, with their blocks."""
    return [segment for segment in _C.snapshot(False)["segments"] if mempool_id in (None, segment["segment_pool_id"])]
