"""Acts on a module when the program imports it, so that Keel need not import it first."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

Action = Callable[[ModuleType], object]

_actions: dict[str, list[Action]] = {}


def after_import(name: str, action: Action) -> None:
    """Calls ``action`` with the module once it has been imported, which may be now."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if getattr(spec, "_initializing", False):
        # The module is half imported. It is usually the one whose `import torch` has activated Keel.
        spec.__class__ = _SpecInProgress
    elif sys.modules.get(name) is not None:
        action(sys.modules[name])
        return
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    _actions.setdefault(name, []).append(action)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        others = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(spec.loader.name, spec.loader.path)
        elif type(spec) is ModuleSpec and spec.origin is not None:  # A mere folder of that name has no origin.
            spec.__class__ = _SpecInProgress
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _run_actions(self.name, module)


class _SpecInProgress(ModuleSpec):
    """Python clears a spec's ``_initializing`` when the import ends. By then a module that failed has been dropped."""

    def __setattr__(self, attribute: str, value: object) -> None:
        super().__setattr__(attribute, value)
        if attribute == "_initializing" and not value and self.name in sys.modules:
            try:
                _run_actions(self.name, sys.modules[self.name])
            except BaseException:
                del sys.modules[self.name]
                raise


def _run_actions(name: str, module: ModuleType) -> None:
    # They stay if one fails, so that a second import of the module fails too, and does not go without them.
    for action in _actions.get(name, ()):
        action(module)
    _actions.pop(name, None)
