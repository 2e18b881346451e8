"""Traces a line of the code that torch.compile generates back to the program's line that it stands for."""

import bisect
import functools
import os
import re
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from keel._patching import patch

_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)')

_graphs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def _trace_in_graph(file: str, line: int) -> str | None:
    module = _graphs.get(file)
    if module is None or not module._lineno_map:
        return None
    index = module._lineno_map.get(line - module._prologue_start)
    return _traces_of(file)[index] if index is not None else None


@functools.lru_cache(maxsize=8)
def _traces_of(file: str) -> list[str | None]:
    return [node.stack_trace for node in _graphs[file].graph.nodes]


def _trace_in_wrapper(file: str, line: int) -> str | None:
    cache = sys.modules.get("torch._inductor.codecache")
    starts = cache.PyCodeCache.linemaps.get(file) if cache else None
    count = bisect.bisect_right(starts[0], line) if starts else 0
    return starts[1][count - 1] if starts and count else None


def frames_of(file: bytes, line: int) -> list[tuple[bytes, int, str]]:
    """Returns the frames that were traced for a generated line, innermost first."""
    name = os.fsdecode(file)
    trace = _trace_in_graph(name, line) or _trace_in_wrapper(name, line)
    frames = _FRAME.findall(trace) if isinstance(trace, str) else []
    return [(os.fsencode(path), int(number), function) for path, number, function in reversed(frames)]


def _remembering(recompile: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(recompile)
    def recompile_and_remember(self: Any) -> Any:
        code = recompile(self)
        _graphs[type(self).forward.__code__.co_filename] = self
        return code

    return recompile_and_remember


def _watch_graphs(module: ModuleType) -> None:
    patch.wrap(module.GraphModule, "recompile", _remembering)


def register() -> None:
    patch.on_import("torch.fx.graph_module", _watch_graphs)
