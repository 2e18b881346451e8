"""Makes "nccl" mean the backend ``keel``."""

from typing import Any

import torch.distributed as dist

_NAMES = {"nccl": "keel", "cuda": "keel"}


def _translate(backend: str) -> str:
    """Gloo serves "cuda" tensors too, which here are Keel's."""
    if backend.lower() == "gloo":
        return "cpu:gloo,keel:keel"
    pairs = [[_NAMES.get(word, word) for word in pair.split(":")] for pair in backend.lower().split(",")]
    return ",".join("keel:keel" if pair == ["keel", "gloo"] else ":".join(pair) for pair in pairs)


def install() -> None:
    c10d: Any = dist.distributed_c10d
    create = c10d._new_process_group_helper

    # The group keeps the name that it was asked for, so get_backend() still says "nccl".
    def new_group(size: int, rank: int, ranks: list[int], backend: str, *args: Any, **kwargs: Any) -> Any:
        group, store = create(size, rank, ranks, _translate(backend), *args, **kwargs)
        if store is not None:
            c10d._world.pg_map[group] = (backend, store)
            if backend == "gloo":
                group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
        return group, store

    c10d._new_process_group_helper = new_group
    for module in (dist, c10d):
        vars(module).update(is_nccl_available=lambda: True)
