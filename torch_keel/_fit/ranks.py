"""``--ranks``: what a process needs beyond the backend to play one rank of a job whose others do not exist."""

import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import HashStore, Store

from keel import Unsupported
from keel._patching import patch
from torch_keel import _releases
from torch_keel._api._rebinding import with_globals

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
    """A rank keeps its own objects in a broadcast, and has nobody to wait for."""


def _refuse_objects(*args: Any, **kwargs: Any) -> NoReturn:
    raise Unsupported("Under --ranks the other ranks do not exist, so there is no object to receive from them")


def _inputs_of(stage: Any, sent: list[Any]) -> Any:
    """A stage that comes after one of this rank's own is taken to get what that one gives, as a transformer's does."""
    if not sent:
        raise Unsupported(
            f"Under --ranks no earlier stage can tell stage {stage.stage_index} the shapes of its inputs. Give its "
            "PipelineStage input_args, or play the first stage, which holds the most activations."
        )
    return sent[-1]


def _inferring_alone(infer: Callable[..., Any]) -> Callable[..., Any]:
    last_sent: list[Any] = []

    def infer_alone(stage: Any, *args: Any, **kwargs: Any) -> Any:
        def receive(objects: list[Any], **_: Any) -> None:
            objects[0] = _inputs_of(stage, last_sent)

        alone = SimpleNamespace(**vars(dist))
        alone.recv_object_list, alone.send_object_list = receive, lambda sent, **_: last_sent.extend(sent)
        return with_globals(infer, dist=alone)(stage, *args, **kwargs)

    return infer_alone


def _play_one_older_stage(module: ModuleType) -> None:
    patch.wrap(module.PipelineStage, "_shape_inference", _inferring_alone)


def _play_one_stage(module: ModuleType) -> None:
    def vote(stage: Any, has_backward: bool, received_acc: torch.Tensor | None = None) -> torch.Tensor:
        is_static = not module.InferenceMode.needs_dynamic(stage._user_meta, has_backward)
        return torch.tensor([int(is_static)]) * (1 if received_acc is None else received_acc)

    last_sent: list[Any] = []

    def receive(stage: Any, source: int) -> Any:
        if source > stage.stage_index:
            return module._StageBackwardMeta(module._derive_grad_metas(stage._stage_meta.outputs))
        if stage._user_meta.inputs is not None:
            return module._StageForwardMeta(stage._user_meta.inputs)
        return _inputs_of(stage, last_sent)

    if _releases.VOTES_FROM_STAGE_TO_STAGE:
        patch.replace(
            module.PipelineStage,
            _warmup_forward_vote=vote,
            _warmup_backward_result=lambda stage, received_result: received_result,
        )
    patch.replace(
        module.PipelineStage,
        _recv_meta=receive,
        _send_meta=lambda stage, meta, to: last_sent.append(meta) if to > stage.stage_index else None,
    )


def install() -> None:
    rendezvous = sys.modules["torch.distributed.rendezvous"]
    patch.wrap(rendezvous, "_rendezvous_handlers", lambda handlers: dict.fromkeys(handlers, _meet_nobody))
    patch.replace(_c10d, ProcessGroupGloo=_Gloo())
    patch.wrap(dist.ProcessGroup, "_set_default_backend", _unless_gloo)
    patch.add(FakeProcessGroup, _set_sequence_number_for_group=_do_nothing)
    for module in (dist, _c10d):
        patch.replace(
            module, broadcast_object_list=_do_nothing, recv_object_list=_refuse_objects, monitored_barrier=_do_nothing
        )
    patch.on_import(
        "torch.distributed.pipelining.stage", _play_one_stage if _releases.HAS_STAGE_METADATA else _play_one_older_stage
    )
