"""``torch.cuda._compile_kernel``, which compiles with NVRTC and launches through the driver."""

import ctypes
import functools
import os
import re
from collections.abc import Callable
from typing import Any

import torch.cuda._utils

from keel import Unsupported
from keel._patching import patch
from torch_keel import _C
from torch_keel._releases import CLEANS_NVRTC_FILE_NAMES
from torch_keel._targets.cuda.extensions import toolkit


def _giving_ptx(load: Callable[[], Any]) -> Callable[[], Any]:
    """Newer releases ask for machine code. The driver takes PTX just as well."""

    @functools.wraps(load)
    def loaded() -> Any:
        try:
            library = load()
        except OSError as error:
            raise Unsupported(f"{error}. {toolkit.HOW_TO_INSTALL}") from None
        # NVRTC opens this one by its name alone.
        if (builtins := toolkit.library("libnvrtc-builtins.so")) is not None:
            ctypes.CDLL(str(builtins))
        library.nvrtcGetCUBIN, library.nvrtcGetCUBINSize = library.nvrtcGetPTX, library.nvrtcGetPTXSize
        return library

    return loaded


def _keeping_the_source(compile: Callable[..., Any]) -> Callable[..., Any]:
    """The source is in no file, and a report quotes its lines."""

    @functools.wraps(compile)
    def compiled(kernel_source: str, kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        name = (re.sub(r"[^\w.-]", "_", kernel_name) if CLEANS_NVRTC_FILE_NAMES else kernel_name) + ".cu"
        _C.name_source(os.fsencode(os.path.abspath(name)), name, kernel_source.encode().split(b"\n"))
        return compile(kernel_source, kernel_name, *args, **kwargs)

    return compiled


def install() -> None:
    utilities = torch.cuda._utils
    patch.wrap(utilities, "_get_nvrtc_library", _giving_ptx)
    patch.wrap(utilities, "_nvrtc_compile", _keeping_the_source)
    patch.wrap(utilities, "_get_gpu_rtc_compatible_flags", lambda plain: lambda: [*plain(), "-lineinfo"])
