"""Launches a compiled kernel on Keel's machine."""

import inspect
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir, nvidia, passes
from triton.runtime import _allocation, cache

from torch_keel import _C
from torch_keel._api._stream_handles import identity_of

_MOST_PROGRAMS = (2**31 - 1, 65535, 65535)
_Signature = str | tuple["_Signature", ...]


def _without_descriptors(path: str) -> str:
    """Returns the IR once Triton's own pass has made pointers of its tensor descriptors, as it does before Hopper."""
    context = ir.context()
    ir.load_dialects(context)
    nvidia.load_dialects(context)
    module = ir.parse_mlir_module(path, context)
    module.context = context
    manager = ir.pass_manager(context)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_cse(manager)
    manager.run(module, "keel")
    return str(module.str())


def _in_todays_file(text: str, source: Any) -> str:
    """Triton's cache gives one kernel for equal sources, whose IR names the file that was compiled first."""
    cached = re.search(r'^#loc = loc\(("[^"]*"):', text, re.MULTILINE)
    if cached is None or not hasattr(source, "fn"):
        return text
    escaped = "".join(f"\\{byte:02X}" for byte in os.fsencode(inspect.getfile(source.fn.fn)))
    return text.replace(f"loc({cached[1]}:", f'loc("{escaped}":')


def _leaves(name: str, kind: _Signature, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the IR's parameters for one argument, each with a name for reports."""
    if isinstance(kind, tuple):
        for index, (inner, part) in enumerate(zip(kind, value, strict=True)):
            yield from _leaves(f"{name}[{index}]", inner, part)
    elif kind.startswith("tensordesc"):
        rounds = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        layout = [*value.shape, *value.strides]
        yield from ((name, part) for part in (value.base, *layout, value.padding == "nan", *rounds, *layout))
    elif kind != "constexpr":
        yield name, value


class Launcher:
    """Stands for Triton's ``CudaLauncher``. The IR is read at the first launch, since autotuning drops many kernels."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source = source
        self._metadata = metadata
        self._signature: dict[str, _Signature] = dict(source.signature)
        kinds = list(self._signature.values())
        is_flat = not any(isinstance(kind, tuple) or kind.startswith("tensordesc") for kind in kinds)
        positions = [index for index, kind in enumerate(kinds) if kind != "constexpr"]
        self._select = operator.itemgetter(*positions) if is_flat and len(positions) > 1 else None
        self._scratch_bytes = metadata.global_scratch_size * metadata.num_ctas
        self._launch: Callable[..., None] | None = None

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: object,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *arguments: Any,
    ) -> None:
        # A hook is None, a function, or a chain that is nearly always empty.
        if getattr(enter_hook, "calls", enter_hook):
            enter_hook(launch_metadata)
        if x > _MOST_PROGRAMS[0]:
            raise OverflowError("signed integer is greater than maximum")
        if (y > _MOST_PROGRAMS[1] or z > _MOST_PROGRAMS[2]) and x * y * z > 0:
            raise RuntimeError(
                f"Triton Error [CUDA]: invalid argument\nkeel: the grid of {self._metadata.name} is {(x, y, z)}, and "
                f"its second and third sizes may be {_MOST_PROGRAMS[1]} at most."
            )
        if self._scratch_bytes:
            # The machine needs none, but a GPU holds this during the launch, and fails without an allocator.
            allocate = _allocation._allocator.get()
            _scratch = allocate(x * y * z * self._scratch_bytes, self._metadata.global_scratch_align, stream)
        values = self._select(arguments) if self._select else tuple(value for _, value in self._flattened(arguments))
        stream_id, device, _ = identity_of(stream, -1)
        (self._launch or self._load(arguments))(x, y, z, stream_id, device, values)
        if getattr(exit_hook, "calls", exit_hook):
            exit_hook(launch_metadata)

    def _flattened(self, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        for (name, kind), value in zip(self._signature.items(), arguments, strict=False):
            yield from _leaves(str(name), kind, value)

    def _load(self, arguments: Sequence[Any]) -> Callable[..., None]:
        name = self._metadata.name
        group = cache.get_cache_manager(self._metadata.hash).get_group(f"{self._source.name[:150]}.json") or {}
        path = next((path for file, path in group.items() if file.endswith(".ttir")), None)
        if path is None:
            kernel = _C.Kernel.refused(name, f"Keel cannot run the kernel {name!r}, which has no Triton IR (Gluon?).")
        else:
            text = Path(path).read_text()
            text = _without_descriptors(path) if "!tt.tensordesc" in text else text
            text = _in_todays_file(text, self._source)
            kernel = _C.Kernel.from_ttir(text, name, [label for label, _ in self._flattened(arguments)])
        self._launch = kernel.launch
        return kernel.launch
