"""Compiled libraries with GPU code. One that has a stand-in gets it, and a call of any other raises ``Unsupported``."""

import ctypes
import functools
import inspect
import os
import re
import struct
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves

from keel import Unsupported
from keel._patching import patch
from torch_keel import _C

_NVIDIAS = re.compile(r"lib(cuda|cudart|c10_cuda|torch_cuda)\.so|undefined symbol: cu[A-Z]")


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
        f'{name} needs a real GPU. Here "cuda" is Keel, which runs no CUDA code and has no stand-in for this library.'
    )


def _refuse_to_load(kind: type[Unsupported], name: str, error: Exception) -> NoReturn:
    if _NVIDIAS.search(str(error)) and not isinstance(error, Unsupported):
        raise kind(f"{error}\n{_why(name)}") from None
    raise error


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


def _guarding_ctypes(load: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(load)
    def loaded(library: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        try:
            load(library, name, *args, **kwargs)
        except OSError as error:
            _refuse_to_load(_CannotLoad, os.fsdecode(name), error)
        if name and _has_gpu_code(path := os.fsdecode(name)):
            plain, file = library._FuncPtr, os.path.basename(path)

            def call(function: Any, *arguments: Any) -> Any:
                return _guarded(plain.__call__.__get__(function), f"{file}'s {function.__name__}", *arguments)

            members = {"_flags_": plain._flags_, "_restype_": plain._restype_, "__call__": call, "__name__": "function"}
            library._FuncPtr = type(plain)("_FuncPtr", (plain,), members)
            _C.intercept_exits(path)

    return loaded


def _guarding_creation(create: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    @functools.wraps(create)
    def created(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        try:
            return create(loader, spec)
        except ImportError as error:
            _refuse_to_load(_CannotImport, spec.name, error)

    return created


def _guarding_functions(execute: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(execute)
    def executed(loader: ExtensionFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if _has_gpu_code(loader.path):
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
