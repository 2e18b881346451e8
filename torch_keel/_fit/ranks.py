"""``--ranks``: what a process needs beyond the backend to play one rank of a job whose others do not exist."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import HashStore, Store

from keel._patching import patch
from torch_keel._fit import messages, pipelines

_c10d: Any = dist.distributed_c10d
FakeProcessGroup: Any = vars(torch._C._distributed_c10d)["FakeProcessGroup"]


def _meet_nobody(url: str, **options: Any) -> Iterator[tuple[Store, int, int]]:
    given = parse_qs(urlparse(url).query)
    rank, ranks = (int(given.get(name, [os.environ[name.upper()]])[0]) for name in ("rank", "world_size"))
    yield HashStore(), rank, ranks


class _Gloo:
    """Stands for Gloo's class, and makes PyTorch's fake backend, which gathers copies of this rank's CPU tensor."""

    def __call__(self, store: Store, rank: int, size: int, *args: Any, **kwargs: Any) -> Any:
        return FakeProcessGroup._create_internal(rank, size, FakeProcessGroup.Options())

    def __instancecheck__(self, backend: object) -> bool:
        return isinstance(backend, FakeProcessGroup)


def _unless_gloo(set_default: Callable[..., None]) -> Callable[..., None]:
    """DDP casts a default backend that is called Gloo to Gloo's class."""
    return lambda group, kind: None if kind == dist.ProcessGroup.BackendType.GLOO else set_default(group, kind)


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    """A rank has nobody to wait for."""


def install() -> None:
    rendezvous = sys.modules["torch.distributed.rendezvous"]
    patch.wrap(rendezvous, "_rendezvous_handlers", lambda handlers: dict.fromkeys(handlers, _meet_nobody))
    patch.replace(_c10d, ProcessGroupGloo=_Gloo())
    patch.wrap(dist.ProcessGroup, "_set_default_backend", _unless_gloo)
    patch.add(FakeProcessGroup, _set_sequence_number_for_group=_do_nothing)
    for module in (dist, _c10d):
        patch.replace(module, monitored_barrier=_do_nothing)
    messages.install()
    pipelines.install()
