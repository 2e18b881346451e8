"""Changes attributes of other people's modules and classes, and keeps the list that ``keel info --patches`` prints.

A patch whose target is gone raises ``MissingTarget``, because Keel would otherwise go on without it and give wrong
verdicts. Where supported releases differ, the caller chooses with a flag from ``torch_keel._releases``. Patches last
until the process ends.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from keel._patching.imports import Action, after_import

_Setter = Callable[[Any, str, Any], None]


class MissingTarget(Exception):
    """It is no ImportError or AttributeError, which programs catch around the import of an optional library."""


class Record(NamedTuple):
    target: str
    state: str
    source: str
    """The module of Keel's that makes the patch."""


_applied: dict[Record, None] = {}
_deferred: list[tuple[str, str]] = []


def replace(owner: object, setter: _Setter = setattr, /, **values: object) -> None:
    """Replaces attributes that must exist. A built-in type needs another ``setter``."""
    for name in values:
        _require(owner, name)
    for name, value in values.items():
        setter(owner, name, value)
        _record(owner, name, "replaced")


def wrap(owner: object, name: str, make_wrapper: Callable[[Any], object]) -> None:
    """Replaces an attribute that must exist with ``make_wrapper(original)``."""
    _require(owner, name)
    setattr(owner, name, make_wrapper(getattr(owner, name)))
    _record(owner, name, "wrapped")


def add(owner: object, /, **values: object) -> None:
    """Sets attributes that may be absent, such as those that only a CUDA build of PyTorch has."""
    for name, value in values.items():
        setattr(owner, name, value)
        _record(owner, name, "added")


def remove(owner: object, name: str) -> None:
    """Deletes an attribute that must exist."""
    _require(owner, name)
    delattr(owner, name)
    _record(owner, name, "removed")


def on_import(module_name: str, apply: Action) -> None:
    """Has ``apply`` patch a module once the program has imported it, which may be now."""
    entry = module_name, _caller()
    _deferred.append(entry)

    def apply_and_record(module: ModuleType) -> None:
        apply(module)
        if entry in _deferred:
            _deferred.remove(entry)

    after_import(module_name, apply_and_record)


def records() -> list[Record]:
    """Every patch so far. A deferred one is missed if its module was imported without Keel's finder."""
    deferred = [Record(name, "missed" if name in sys.modules else "waiting", source) for name, source in _deferred]
    return list(dict.fromkeys([*_applied, *deferred]))


def _require(owner: object, name: str) -> None:
    # hasattr() would also find a metaclass's attributes, such as __call__.
    if any(name in vars(base) for base in owner.__mro__) if isinstance(owner, type) else hasattr(owner, name):
        return
    library = _name_of(owner).partition(".")[0]
    release = getattr(sys.modules.get(library), "__version__", f"on Python {sys.version.split()[0]}")
    raise MissingTarget(
        f"Keel has to patch {_name_of(owner)}.{name}, which {library} {release} does not have. "
        f"Install a release of {library} that this Keel supports, or a newer Keel."
    )


def _record(owner: object, name: str, state: str) -> None:
    _applied[Record(f"{_name_of(owner)}.{name}", state, _caller())] = None


def _name_of(owner: object) -> str:
    if isinstance(owner, ModuleType):
        return owner.__name__
    kind = owner if isinstance(owner, type) else type(owner)
    return f"{kind.__module__}.{kind.__qualname__}"


def _caller() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))
