"""Brings up to date what a program took from PyTorch before Keel was activated."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def catching_up() -> Iterator[None]:
    modules = {name: module for name, module in sys.modules.items() if name.startswith("torch.cuda")}
    before = [(module, dict(vars(module))) for module in modules.values()]
    yield
    renewed = {
        id(old): getattr(module, name)
        for module, names in before
        for name, old in names.items()
        if callable(old) and getattr(old, "__module__", None) in modules and getattr(module, name, old) is not old
    }
    for owner in _owners():  # One may have run `from torch.cuda import Stream`.
        for name, value in list(vars(owner).items()):
            if id(value) in renewed:
                setattr(owner, name, renewed[id(value)])
    _forget_answers()


def _owners() -> Iterator[object]:
    """Yields modules and their classes. It avoids isinstance(), which would load lazy objects."""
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
