"""Inductor runs as it is, with Triton. It only lacks a CUDA build's native parts, and a clock to choose kernels by."""

import copy
import functools
import math
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from keel._patching import patch
from torch_keel import _C
from torch_keel._patches import compile_cache

# Every candidate takes this long, so Inductor keeps what it would do without a measurement.
_MILLISECONDS = 1.0

_TRITONS_FLUSH = 256 << 20

_LANES = 4096
# With more, Triton would take longer to compile each thread's share.
_LANES_FOR_A_WARP = 256


def _use_own_folders(module: ModuleType) -> None:
    patch.replace(
        module,
        cache_dir=lambda: compile_cache.folder_for("inductor"),
        triton_cache_dir=lambda device: compile_cache.folder_for("triton"),
    )


def _configure(config: Any) -> None:
    # Each worker would import PyTorch again, which takes longer than the one configuration of each kernel.
    if "TORCHINDUCTOR_COMPILE_THREADS" not in os.environ:
        config._config["compile_threads"].default = 1
    # A shared cache would hand Keel's choices to real GPUs.
    for name in ("fx_graph_remote_cache", "autotune_remote_cache", "bundled_autotune_remote_cache"):
        config._config[name].default = False


def _widened(tuner: Any) -> list[Any]:
    """Returns the kernel's first configuration with larger tiles, unless they are fixed or large enough.

    A GPU's small tiles would leave the machine's time to the overhead of its instructions. Inductor's own search
    doubles the blocks within the same limits.
    """
    from torch._inductor.runtime.hints import TRITON_MAX_BLOCK

    is_plain = tuner.heuristic_type.name in ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION")
    facts, sizes = tuner.inductor_meta, dict(tuner.size_hints or {})
    config = copy.deepcopy(tuner.configs[0])
    blocks = {name: name.removesuffix("BLOCK").lower() for name in config.kwargs}
    if (
        not is_plain
        or facts.get("grid_type") not in ("Grid1D", "Grid2D")
        or facts.get("no_x_dim")
        or not set(blocks.values()) <= sizes.keys()
    ):
        return []
    lanes = math.prod(config.kwargs.values()) * math.prod(sizes[axis] for axis in sizes.keys() - blocks.values())
    limits = {name: min(sizes[axis], TRITON_MAX_BLOCK[axis.upper()]) for name, axis in blocks.items()}
    while lanes < _LANES and (growing := [name for name in blocks if config.kwargs[name] < limits[name]]):
        config.kwargs[min(growing, key=config.kwargs.get)] *= 2
        config.num_warps = max(config.num_warps, (lanes := lanes * 2) // _LANES_FOR_A_WARP)
    return [config] * (config.kwargs != tuner.configs[0].kwargs)


def _first_that_fits(precompile: Callable[[Any], None]) -> Callable[[Any], None]:
    """The last configuration is left to fail in Inductor's own way."""

    @functools.wraps(precompile)
    def precompile_one(self: Any) -> None:
        from triton.runtime.errors import OutOfResources, PTXASError

        if self.configs and not self.compile_results:
            self._keel_would_time = len(self.configs) > 1
            self.configs = [*_widened(self), *self.configs]
        for config in [] if self.compile_results else (self.configs or [])[:-1]:
            try:
                self._precompile_config(config).kernel._init_handles()
            except (OutOfResources, PTXASError):
                self.configs = self.configs[1:]
            else:
                self.configs = [config]
                break
        precompile(self)

    return precompile_one


def _allocate_for_timing(tuner: Any, arguments: Sequence[Any]) -> None:
    """A GPU's timings hold a buffer that flushes the L2 cache, and copies of what the kernel changes in place.

    In training, Inductor keeps a copy on the host if it would raise the peak.
    """
    from torch._inductor.runtime import benchmarking

    room = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() if tuner.optimize_mem else math.inf
    is_tritons = type(benchmarking.benchmarker) is benchmarking.TritonBenchmarker
    flushed = _TRITONS_FLUSH if is_tritons else torch.cuda.get_device_properties().L2_cache_size
    held = [torch.empty(flushed, dtype=torch.uint8, device="cuda")]
    for name, argument in zip(tuner.fn.arg_names, arguments, strict=False):
        if name in tuner.mutated_arg_names and argument.nbytes <= room:
            room -= argument.nbytes
            held.append(torch.empty_like(argument))


def _after_timing(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def run_after_timing(self: Any, *args: Any, **kwargs: Any) -> Any:
        if vars(self).pop("_keel_would_time", False):
            _allocate_for_timing(self, args)
        return run(self, *args, **kwargs)

    return run_after_timing


def _choose_configurations(module: Any) -> None:
    tuner = module.CachingAutotuner
    patch.wrap(tuner, "run", _after_timing)
    patch.wrap(tuner, "_precompile_worker", _first_that_fits)
    patch.replace(
        tuner,
        _dynamic_scale_rblock=lambda self: None,
        bench=lambda self, *args, **kwargs: _MILLISECONDS,
        coordinate_descent_tuning=_keep_launcher,
    )
    patch.add(tuner, _combo_sequential_autotune=_keep_launcher)
    # That launcher calls CUDA's driver itself.
    patch.replace(module.StaticTritonCompileResult, can_statically_launch=staticmethod(lambda *args: None))


def _keep_launcher(self: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    launcher.config.found_by_coordesc = launcher.config.found_by_combo_autotune = True
    return launcher


def _time_nothing(module: Any) -> None:
    for kind in (module.Benchmarker, *_subclasses(module.Benchmarker)):
        patch.replace(kind, benchmark_gpu=lambda self, *args, **kwargs: _MILLISECONDS)


def _subclasses(kind: Any) -> list[type]:
    return [each for child in kind.__subclasses__() for each in (child, *_subclasses(child))]


def _fits(choice: Any) -> bool:
    try:
        choice.precompile()
    except Exception:  # Inductor drops a choice for any error too.
        return False
    return True


def _choose_algorithms(module: Any) -> None:
    """With max-autotune, the library's kernel is taken where there is one, and else the first template that fits."""

    def narrowing(select: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(select)
        def select_one(
            self: Any, name: str, choices: Sequence[Any], nodes: Any, layout: Any, *args: Any, **kwargs: Any
        ) -> Any:
            if len(choices) > 1 and layout.device.type == "cuda":
                library = [each for each in choices if isinstance(each, module.ExternKernelCaller)]
                templates = [each for each in choices if isinstance(each, module.TritonTemplateCaller)]
                choices = library[:1] or [next(filter(_fits, templates), choices[0])]
            return select(self, name, choices, nodes, layout, *args, **kwargs)

        return select_one

    patch.wrap(module.AlgorithmSelectorCache, "__call__", narrowing)


def _decide_padding(module: Any) -> None:
    """Inductor would time a product with and without padding. Tensor cores are several times slower on halves whose
    rows are not aligned, so those are padded and no others.
    """

    def key_of(match: Any, left: torch.Tensor, right: torch.Tensor, *args: Any, **kwargs: Any) -> str:
        hints = (size.node.hint if isinstance(size, torch.SymInt) else size for size in right.shape[-2:])
        is_aligned = all((hint or 0) % 8 == 0 for hint in hints)
        return "pad" if left.element_size() == 2 and not is_aligned else "keep"

    patch.replace(module, should_pad_bench_key=key_of, get_cached_should_pad=lambda key: key == "pad")


def _keying_on_lines(describe: Callable[..., None]) -> Callable[..., None]:
    """A cached graph brings the lines that it was traced from, and reports must not name those of another file."""

    @functools.wraps(describe)
    def with_lines(details: Any, gm: Any, *args: Any, **kwargs: Any) -> None:
        describe(details, gm, *args, **kwargs)
        details.keel_lines = [node.stack_trace for node in gm.graph.nodes] if gm is not None else []

    return with_lines


def register() -> None:
    patch.replace(torch._C._dynamo.guards, _empty_strided_cuda=_C.allocate_strided)
    patch.on_import("torch._inductor.config", _configure)
    patch.on_import("torch._inductor.runtime.cache_dir_utils", _use_own_folders)
    patch.on_import("torch._inductor.runtime.triton_heuristics", _choose_configurations)
    patch.on_import("torch._inductor.runtime.benchmarking", _time_nothing)
    patch.on_import(
        "torch._inductor.codecache", lambda it: patch.wrap(it.FxGraphHashDetails, "__init__", _keying_on_lines)
    )
    patch.on_import("torch._inductor.fx_passes.pad_mm", _decide_padding)
    patch.on_import("torch._inductor.select_algorithm", _choose_algorithms)
