"""``--ranks``: tells a pipeline's stage the shapes that its neighbours would send."""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from keel import Unsupported
from keel._patching import patch
from torch_keel import _releases
from torch_keel._api._rebinding import with_globals
from torch_keel._fit import messages

_last_sent: list[Any] = []


def _rank_of(stage: Any, index: int) -> int:
    group: Any = stage.group or dist.group.WORLD
    return dist.get_global_rank(group, stage.stage_index_to_group_rank[index])


def _send_forward(stage: Any, shapes: Any) -> None:
    _last_sent[:] = [shapes]
    messages.send_objects([shapes], _rank_of(stage, stage.stage_index + 1))


def _inputs_of(stage: Any) -> Any:
    """A stage whose input comes from a higher rank gets what this rank's last one gave, as a transformer's does."""
    if received := messages.receive_objects(_rank_of(stage, stage.stage_index - 1)) or _last_sent:
        return received[0]
    raise Unsupported(
        f"Under --ranks the stage before {stage.stage_index} could not be played, so the shapes of this one's inputs "
        f"are unknown. To see why, give --rank {_rank_of(stage, stage.stage_index - 1)}."
    )


def _inferring_alone(infer: Callable[..., Any]) -> Callable[..., Any]:
    def infer_alone(stage: Any, *args: Any, **kwargs: Any) -> Any:
        def receive(objects: list[Any], **_: Any) -> None:
            objects[0] = _inputs_of(stage)

        alone = SimpleNamespace(**vars(dist))
        alone.recv_object_list, alone.send_object_list = receive, lambda sent, **_: _send_forward(stage, sent[0])
        return with_globals(infer, dist=alone)(stage, *args, **kwargs)

    return infer_alone


def _play_one_older_stage(module: ModuleType) -> None:
    patch.wrap(module.PipelineStage, "_shape_inference", _inferring_alone)


def _play_one_stage(module: ModuleType) -> None:
    def vote(stage: Any, has_backward: bool, received_acc: torch.Tensor | None = None) -> torch.Tensor:
        is_static = not module.InferenceMode.needs_dynamic(stage._user_meta, has_backward)
        return torch.tensor([int(is_static)]) * (1 if received_acc is None else received_acc)

    def receive(stage: Any, source: int) -> Any:
        if source > stage.stage_index:
            return module._StageBackwardMeta(module._derive_grad_metas(stage._stage_meta.outputs))
        if stage._user_meta.inputs is not None:
            return module._StageForwardMeta(stage._user_meta.inputs)
        return _inputs_of(stage)

    if _releases.VOTES_FROM_STAGE_TO_STAGE:
        patch.replace(
            module.PipelineStage,
            _warmup_forward_vote=vote,
            _warmup_backward_result=lambda stage, received_result: received_result,
        )
    patch.replace(
        module.PipelineStage,
        _recv_meta=receive,
        _send_meta=lambda stage, meta, to: _send_forward(stage, meta) if to > stage.stage_index else None,
    )


def install() -> None:
    patch.on_import(
        "torch.distributed.pipelining.stage", _play_one_stage if _releases.HAS_STAGE_METADATA else _play_one_older_stage
    )
