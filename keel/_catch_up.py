"""Brings up to date what a program took from PyTorch before Keel was activated."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType

_REPLACED_IN = ("torch.cuda", "torch.cuda.streams", "torch.cuda.graphs", "torch.cuda.memory", "torch.cuda.nvtx")


@contextlib.contextmanager
def catching_up() -> Iterator[None]:
    before = [(sys.modules[name], dict(vars(sys.modules[name]))) for name in _REPLACED_IN]
    yield
    renewed = {
        id(old): getattr(module, name)
        for module, names in before
        for name, old in names.items()
        if callable(old) and getattr(old, "__module__", None) in _REPLACED_IN and getattr(module, name) is not old
    }
    for owner in _owners():  # Such as after `from torch.cuda import Stream`.
        for name, value in list(vars(owner).items()):
            if id(value) in renewed:
                setattr(owner, name, renewed[id(value)])
    _forget_answers()


def _owners() -> Iterator[object]:
    """Modules and their classes. isinstance() would wake lazy objects."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            yield module
            yield from [value for value in vars(module).values() if issubclass(type(value), type)]


def _forget_answers() -> None:
    sys.modules["torch"].get_device_module.cache_clear()
    if questions := sys.modules.get("transformers.utils.import_utils"):
        for name, question in vars(questions).items():
            if name.startswith("is_torch_") and hasattr(question, "cache_clear"):
                question.cache_clear()
