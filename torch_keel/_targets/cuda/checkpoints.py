"""Loads onto "cuda" what a checkpoint has saved from the device "keel"."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import _weights_only_unpickler

from keel._patching import patch
from torch_keel._api._rebinding import with_globals
from torch_keel._patches import aliases


def _device(kind: str, *index: int) -> torch.device:
    return torch.device("cuda" if kind == "keel" else kind, *index)


def _translating_devices(pickle_module: Any) -> Any:
    """Gives a module like ``pickle_module``, whose unpickler makes each ``torch.device`` with ``_device``."""
    base = pickle_module.Unpickler

    def find_class(self: Any, module: str, name: str) -> Any:
        return _device if (module, name) == ("torch", "device") else base.find_class(self, module, name)

    members: dict[str, Any] = {"find_class": find_class}
    if pickle_module is _weights_only_unpickler:  # It looks classes up in a table.
        allowed = pickle_module._get_allowed_globals() | {"torch.device": _device}
        members = {"load": with_globals(base.load, _get_allowed_globals=lambda: allowed)}
    return SimpleNamespace(**vars(pickle_module) | {"Unpickler": type("Unpickler", (base,), members)})


def _retrying(load: Callable[..., Any]) -> Callable[..., Any]:
    """Only a checkpoint that holds a ``torch.device("keel")`` is read a second time, so no other's load changes."""

    @functools.wraps(load)
    def load_or_translate(archive: Any, map_location: Any, pickle_module: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return load(archive, map_location, pickle_module, *args, **kwargs)
        except RuntimeError as error:
            if not str(error).partition("\n")[0].endswith("device string: keel"):
                raise
        return load(archive, map_location, _translating_devices(pickle_module), *args, **kwargs)

    return load_or_translate


def install() -> None:
    aliases.restore_storages_of("keel")
    patch.wrap(torch.serialization, "_load", _retrying)
