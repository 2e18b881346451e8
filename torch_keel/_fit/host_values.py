"""A dry run's CPU tensors: which work only makes weights, and the reads of a value that no operator makes."""

import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C

# Whatever these fill, copy or convert is a model's weights.
_MODULES = {
    "accelerate.utils.modeling",
    "diffusers.models.model_loading_utils",
    "torch.nn.init",
    "torch.nn.parameter",
    "transformers.core_model_loading",
    "transformers.modeling_utils",
}
_METHODS = {"_apply", "_init_weights", "_load_from_state_dict", "reset_parameters"}


def _makes_weights(is_random: bool) -> bool:
    """A module's constructor may prepare real data too, so there only random numbers count."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        function = frame.f_code.co_name
        if frame.f_globals.get("__name__") in _MODULES:
            return True
        is_named = function in _METHODS or (is_random and function == "__init__")
        if is_named and isinstance(frame.f_locals.get("self"), torch.nn.Module):
            return True
    return False


def _noting(read: Callable[..., Any], *, shares: bool) -> Callable[..., Any]:
    @functools.wraps(read)
    def noted(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        result = read(tensor, *args, **kwargs)
        if not torch.compiler.is_compiling():
            _C.note_host_read(tensor, shares)
        return result

    return noted


def install() -> None:
    _C.tell_weights_with(_makes_weights)
    for name, shares in (("tolist", False), ("numpy", True), ("__dlpack__", True)):
        patch.wrap(torch.Tensor, name, functools.partial(_noting, shares=shares))
    for module in (torch, torch.utils.dlpack):
        patch.wrap(module, "to_dlpack", functools.partial(_noting, shares=True))
