"""Lets ``torch.utils.cpp_extension`` build CUDA code on either build of PyTorch, with PTX and lines in it."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keel import Unsupported
from keel._patching import patch
from torch_keel._patches import compile_cache
from torch_keel._targets.cuda.extensions import toolkit
from torch_keel._targets.cuda.identity import MODEL

_HEADERS = Path(__file__).with_name("include")


class _NoCompiler(Unsupported, OSError):
    """PyTorch raises an OSError here, which a program that can do without its extension catches."""

    def __init__(self) -> None:
        super().__init__(
            f"Building CUDA code needs nvcc and its headers, which are not found. {toolkit.HOW_TO_INSTALL}"
        )


def _flags_for_ptx(flags: list[str]) -> list[str]:
    """Asks for the PTX of the architecture whose code the GPU would run. The machine code stays, for a real GPU."""
    named = {(int(number), suffix) for number, suffix in re.findall(r"(?:compute|sm)_(\d+)([af]?)\b", " ".join(flags))}
    fitting = [
        (number, suffix)
        for number, suffix in named or {(MODEL.capability, "")}
        if (number == MODEL.capability if suffix else number <= MODEL.capability)
    ]
    wanted = ["-gencode=arch=compute_{0}{1},code=compute_{0}{1}".format(*max(fitting))] if fitting else []
    has_lines = any(flag in ("-G", "--device-debug") for flag in flags)
    return [flag for flag in (*wanted, *["-lineinfo"] * (not has_lines)) if flag not in flags]


def _with_ptx(module: Any, choose: Callable[..., list[str]]) -> Callable[..., list[str]]:
    @functools.wraps(choose)
    def chosen(cflags: list[str] | None = None) -> list[str]:
        if "PYTORCH_NVCC" not in os.environ and not os.path.exists(module._join_cuda_home("bin", "nvcc")):
            raise _NoCompiler
        flags = choose(cflags)
        return flags + _flags_for_ptx([*(cflags or ()), *flags])

    return chosen


def _saying_how_to_install(module: Any, join: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(join)
    def joined(*parts: str) -> str:
        if module.CUDA_HOME is None:
            raise _NoCompiler
        return join(*parts)

    return joined


def _with_missing_headers(find: Callable[..., list[str]]) -> Callable[..., list[str]]:
    """PyTorch's CUDA headers include a few that only its CUDA build has, and those of cuBLAS and its like."""

    @functools.wraps(find)
    def found(device_type: str = "cpu", *args: Any, **kwargs: Any) -> list[str]:
        paths = find(device_type, *args, **kwargs)
        if device_type != "cuda":
            return paths
        if not any(Path(each, "cublas_v2.h").exists() for each in (*paths, "/usr/include")):
            paths += [str(each / "include") for each in toolkit.wheels() if (each / "include").is_dir()]
            paths.append(str(_HEADERS / "without_libraries"))
        return [*paths, str(_HEADERS / "cpu_build")]

    return found


def _library_folders() -> list[str]:
    """These come last, so the linker takes only what it finds nowhere else."""
    return [str(toolkit.links()), str(toolkit.KEELS_LIBRARIES)]


def _with_missing_libraries(find: Callable[..., list[str]]) -> Callable[..., list[str]]:
    @functools.wraps(find)
    def found(device_type: str = "cpu", *args: Any, **kwargs: Any) -> list[str]:
        return find(device_type, *args, **kwargs) + _library_folders() * (device_type == "cuda")

    return found


def _linking_missing_libraries(prepare: Callable[..., list[str]]) -> Callable[..., list[str]]:
    @functools.wraps(prepare)
    def prepared(extra_ldflags: list[str], with_cuda: bool, *args: Any, **kwargs: Any) -> list[str]:
        flags = prepare(extra_ldflags, with_cuda, *args, **kwargs)
        return flags + [f"-L{folder}" for folder in _library_folders() if with_cuda]

    return prepared


def _patch(module: Any) -> None:
    if not (os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")) or module.CUDA_HOME is None:
        home = toolkit.home()
        patch.replace(module, CUDA_HOME=home and str(home))
    patch.wrap(module, "_join_cuda_home", functools.partial(_saying_how_to_install, module))
    patch.wrap(module, "_get_cuda_arch_flags", functools.partial(_with_ptx, module))
    patch.wrap(module, "include_paths", _with_missing_headers)
    patch.wrap(module, "library_paths", _with_missing_libraries)
    patch.wrap(module, "_prepare_ldflags", _linking_missing_libraries)
    patch.replace(module, get_default_build_root=functools.partial(compile_cache.folder_for, "extensions"))


def install() -> None:
    patch.on_import("torch.utils.cpp_extension", _patch)
