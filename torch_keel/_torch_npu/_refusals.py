"""What only CANN can do. Each raises when it is called, so that a module can still import it."""

from collections.abc import Callable
from typing import Any, NoReturn

from keel import Unsupported


def refuse(what: str) -> NoReturn:
    raise Unsupported(
        f'{what} needs a real NPU. Here "npu" is Keel, which runs PyTorch\'s CPU kernels and no CANN code.'
    )


def refusal(what: str) -> Callable[..., NoReturn]:
    def refused(*args: Any, **kwargs: Any) -> NoReturn:
        refuse(what)

    return refused


class _Missing:
    """Stands for a function, or for a module of functions."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(self._path)

    def __getattr__(self, name: str) -> "_Missing":
        return refusal_by_name(self._path, name)


def refusal_by_name(module: str, name: str) -> _Missing:
    """Is the ``__getattr__`` of a module whose public names are all CANN's."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _Missing(f"{module}.{name}")
