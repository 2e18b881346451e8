"""Has Keel's own tracer serve the activity CUDA, for which Kineto would start CUPTI."""

from collections.abc import Callable
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from keel._patching import patch


def _with_keels_activity(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(first: Any, activities: set[ProfilerActivity], *others: Any, **options: Any) -> Any:
        ours = {ProfilerActivity.PrivateUse1 if each == ProfilerActivity.CUDA else each for each in activities}
        return function(first, ours, *others, **options)

    return call


def _supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU, ProfilerActivity.CUDA}


def install() -> None:
    native = torch._C._autograd
    for name in ("_prepare_profiler", "_enable_profiler"):
        patch.wrap(native, name, _with_keels_activity)
        for module in (torch.autograd, torch.autograd.profiler):
            patch.replace(module, **{name: getattr(native, name)})
    for module in (native, torch.autograd, torch.autograd.profiler):
        patch.replace(module, _supported_activities=_supported_activities)
