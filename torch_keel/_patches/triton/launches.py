"""Launching a kernel: on the device's own memory, after the work before it on the stream."""

import functools
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from triton.backends.nvidia import driver as nvidia
from triton.runtime import autotuner, interpreter, jit
from triton.runtime.errors import InterpreterError

from keel import Unsupported
from keel._patching import patch
from torch_keel import _C
from torch_keel._patches.triton.memory import TrackedMemory

_lock = threading.RLock()  # The interpreter's state is global.
_memory = interpreter._interpreter


class _InPlace(interpreter.GridExecutor):  # type: ignore[misc]
    """Triton's own executor works on copies of the tensors, and then writes all of them back."""

    def _init_args_hst(self, args: Any, kwargs: Any) -> Any:
        return args, kwargs

    def _restore_args_dev(self, *arguments: Any) -> None:
        pass


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, tuple):
        return [tensor for each in value for tensor in _tensors_in(each)]
    tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
    return [tensor] if isinstance(tensor, torch.Tensor) else []


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if isinstance(error, InterpreterError) and error.__cause__ else error


def _launch(self: Any, execute: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    tensors = _tensors_in((*args, *kwargs.values()))
    if _C.describe_driver()["stages"] or not any(tensor.is_cuda for tensor in tensors):
        with _lock:
            execute(self, *args, **kwargs)
        return
    if _C.describe_settings()["dry_run"]:
        _C.skip_python_kernel([tensor for tensor in tensors if tensor.is_cuda])
        return
    name = self.fn.__name__
    executor = _InPlace(self.fn, self.arg_names, self.grid, self.pre_run_hooks)

    def kernel() -> list[tuple[int, int, bool]]:
        with _lock:
            watched = TrackedMemory(_memory, name, tensors)
            patch.replace(interpreter, _interpreter=watched)
            try:
                execute(executor, *args, **kwargs)
            except InterpreterError as error:
                cause = _first_cause(error)
                if isinstance(cause, NotImplementedError):
                    raise Unsupported(f"Triton's interpreter cannot run the kernel {name!r}: {cause}") from cause
                raise cause if isinstance(cause, torch.AcceleratorError) else error from None
            finally:
                patch.replace(interpreter, _interpreter=_memory)
        return watched.ranges()

    launch = functools.partial(_C.launch_python_kernel, f"triton::{name}", kernel)
    if torch.cuda.is_current_stream_capturing():
        _C.call_at_each_replay(f"triton::{name}", launch)
    else:
        launch()


@functools.cache
def _interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.InterpretedFunction(function)


def _run(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if not warmup:
        given = self.signature.bind(*args, **{name: kwargs[name] for name in kwargs.keys() & self.arg_names})
        given.apply_defaults()
        for position, value in enumerate(given.arguments.values()):
            if any(tensor.numel() and not (tensor.is_cuda or tensor.is_pinned()) for tensor in _tensors_in(value)):
                raise ValueError(f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)")
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        # The interpreter would give the grid's function its own kind of numbers.
        sizes = tuple(grid(dict(given.arguments)) if callable(grid) else grid)
        _interpreted(self.fn).run(*given.args, grid=sizes, warmup=False, **given.kwargs)
    # Of a compiled kernel, programs read what it takes of an SM.
    return types.SimpleNamespace(
        name=self.fn.__name__,
        n_regs=32,
        n_spills=0,
        metadata=types.SimpleNamespace(shared=0),
        _init_handles=lambda: None,
    )


def _call(self: Any, *args: Any, **kwargs: Any) -> Any:
    if not _lock._is_owned():  # type: ignore[attr-defined]
        raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
    scope = interpreter._patch_lang(self.fn)
    try:
        return _interpreted(self.fn).rewrite()(*args, **kwargs)
    finally:
        scope.restore()


def _try_once(kernel: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """Times mean nothing here, so the first configuration wins. Trials still have their effects, as on a GPU."""
    kernel()
    return [0.0] * len(quantiles)


class _Utilities:
    """Stands for the module that Triton compiles against NVIDIA's driver."""

    def get_device_properties(self, index: int) -> dict[str, int]:
        gpu: Any = torch.cuda.get_device_properties(index)
        return {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "max_num_regs": gpu.regs_per_multiprocessor,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
            "sm_clock_rate": gpu.clock_rate,
            "mem_clock_rate": gpu.memory_clock_rate,
            "mem_bus_width": gpu.memory_bus_width,
        }

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"Triton's {name} needs a real GPU. Keel runs Triton's kernels through its interpreter.")


def install() -> None:
    patch.replace(nvidia, CudaUtils=_Utilities)
    patch.replace(nvidia.CudaDriver, is_active=staticmethod(torch.cuda.is_available))
    patch.wrap(interpreter.GridExecutor, "__call__", lambda execute: functools.partialmethod(_launch, execute))
    patch.replace(jit.JITFunction, run=_run, __call__=_call)
    tuner = autotuner.Autotuner
    patch.wrap(tuner, "prune_configs", lambda prune: lambda self, arguments: prune(self, arguments)[:2])
    # Nothing goes to the disk cache, since a real GPU must not inherit the choice.
    patch.replace(tuner, do_bench=staticmethod(_try_once), check_disk_cache=lambda self, key, configs, tune: tune())
