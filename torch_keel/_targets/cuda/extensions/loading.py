"""Loading compiled libraries with GPU code.

One that calls CUDA's shared runtime gets Keel's. One that has a runtime inside it cannot be served, so a call of it
raises ``Unsupported``.
"""

import ctypes
import functools
import inspect
import os
import re
import struct
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves

from keel import Unsupported
from keel._patching import patch
from torch_keel import _C
from torch_keel._targets.cuda.extensions import toolkit

_Loaded = TypeVar("_Loaded")

_MISSING = re.compile(r"(lib(?:cu[a-zA-Z]+|nvrtc|c10_cuda|torch_cuda)\.so[.\d]*): cannot open")
_UNDEFINED = re.compile(r"undefined symbol: (cu[A-Z]|cublas|_ZNK?(3c10|2at)4cuda|_ZNK?2at\d+CUDA)")
_load_plainly = ctypes.CDLL.__init__


class _CannotImport(Unsupported, ModuleNotFoundError):
    """A program that can do without the library catches the usual error."""


class _CannotLoad(Unsupported, OSError):
    """This is the same for ctypes."""


def _has_gpu_code(path: str) -> bool:
    """nvcc puts kernels in a section of their own."""
    try:
        with open(path, "rb") as file:
            sections, size, names = struct.unpack_from("<Q10xH2xH", file.read(64), 40)
            offset, length = struct.unpack_from("<QQ", os.pread(file.fileno(), size, sections + names * size), 24)
            return b".nv_fatbin" in os.pread(file.fileno(), length, offset)
    except (OSError, struct.error):
        return False


def _why(name: str) -> str:
    return (
        f"{name} needs a real GPU, since its library has CUDA's runtime inside it. Keel runs a library's kernels if it "
        "has PTX and is linked with `nvcc -cudart shared`."
    )


def _load(load: Callable[[], _Loaded], name: str, refusal: type[Unsupported]) -> _Loaded:
    """Supplies what the loader does not find: Keel's own libraries, and NVIDIA's from its toolkit or its wheels."""
    tried = set()
    while True:
        try:
            return load()
        except Unsupported:
            raise
        except (ImportError, OSError) as error:
            missing = _MISSING.search(str(error))
            if not missing and not _UNDEFINED.search(str(error)):
                raise
            path = missing and toolkit.library(missing[1])
            if not path or path in tried:
                raise refusal(f"{error}\n{name} needs a real GPU, or a part of CUDA that Keel does not have.") from None
        tried.add(path)
        _load(functools.partial(_load_plainly, object.__new__(ctypes.CDLL), str(path)), name, refusal)
        _C.take_over_cuda()


def _is_on_a_device(argument: Any) -> bool:
    if isinstance(argument, torch.Tensor):
        return argument.is_cuda
    if isinstance(argument, ctypes._Pointer | ctypes.c_void_p):
        argument = ctypes.cast(argument, ctypes.c_void_p).value
    address = getattr(argument, "value", argument)
    return type(address) is int and 0 < address < 1 << 64 and _C.is_device_memory(address)


def _guarded(function: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
    """A function that gets no device memory may only ask about the machine, or work on the host."""
    if any(map(_is_on_a_device, tree_leaves((args, kwargs)))):
        raise Unsupported(_why(name))
    return _C.call_without_exit(functools.partial(function, **kwargs), args, name)


def _call_through(library: Any, call: Callable[..., Any]) -> None:
    """Makes ``call(plain_function, name, *arguments)`` serve the calls of a ctypes library's functions."""
    plain = library._FuncPtr

    def called(function: Any, *arguments: Any) -> Any:
        return call(plain.__call__.__get__(function), function.__name__, *arguments)

    members = {"_flags_": plain._flags_, "_restype_": plain._restype_, "__call__": called, "__name__": "function"}
    library._FuncPtr = type(plain)("_FuncPtr", (plain,), members)


def _guarding_ctypes(load: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(load)
    def loaded(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        if not name:
            return load(library, name, *args, **kwargs)
        path = os.fsdecode(name)
        file = os.path.basename(path)
        is_cuda = file.startswith(("libcuda.so", "libcudart"))
        # No loaded library answers to a name without a version.
        if is_cuda and path in ("libcuda.so", "libcudart.so"):
            name = toolkit.library(path + ".") or name
        _load(lambda: load(library, name, *args, **kwargs), path, _CannotLoad)
        if is_cuda or _C.calls_keels_runtime(path):
            _C.take_over_cuda()
            _call_through(library, lambda function, _, *arguments: _C.call_through_c(function, arguments))
        elif _has_gpu_code(path):
            _call_through(library, lambda function, own, *arguments: _guarded(function, f"{file}'s {own}", *arguments))
            _C.intercept_exits(path)
        return None

    return loaded


def _guarding_creation(create: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    @functools.wraps(create)
    def created(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        return _load(lambda: create(loader, spec), spec.name, _CannotImport)

    return created


def _guarding_functions(execute: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(execute)
    def executed(loader: ExtensionFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if _has_gpu_code(loader.path) and not _C.calls_keels_runtime(loader.path):
            _C.intercept_exits(loader.path)
            for name, function in inspect.getmembers(module, inspect.isbuiltin):
                setattr(module, name, functools.partial(_guarded, function, f"{module.__name__}.{name}"))

    return executed


def _with_stand_ins(load: Callable[[str], Any]) -> Callable[[str], Any]:
    def loaded(name: str) -> Any:
        if not os.path.basename(str(name)).startswith("libbitsandbytes_cuda"):
            return load(name)
        from torch_keel._stand_ins.bitsandbytes import Library

        return Library(os.path.dirname(name))

    return loaded


def install() -> None:
    patch.wrap(ctypes.cdll, "LoadLibrary", _with_stand_ins)
    patch.wrap(ctypes.CDLL, "__init__", _guarding_ctypes)
    patch.wrap(ExtensionFileLoader, "create_module", _guarding_creation)
    patch.wrap(ExtensionFileLoader, "exec_module", _guarding_functions)
