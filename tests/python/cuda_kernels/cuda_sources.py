"""Compiles the files in sources/ with nvcc, and skips a test where there is none."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import pytest
from torch.cuda._utils import _cuda_load_module

from torch_keel._targets.cuda.extensions import toolkit

SOURCES = Path(__file__).with_name("sources")


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def nvcc():
    if (home := toolkit.home()) is None or not (home / "bin" / "nvcc").exists():
        pytest.skip("it needs nvcc")
    return home / "bin" / "nvcc"


@functools.cache
def built(source, suffix, *flags):
    path = Path(_folder().name, f"{source.stem}{abs(hash(flags))}{suffix}")
    subprocess.run([nvcc(), "-w", "-lineinfo", *flags, source, "-o", path], check=True)
    return path


def ptx_of(name, capability=89):
    return built(SOURCES / f"{name}.cu", ".ptx", "-ptx", f"-arch=compute_{capability}")


@functools.cache
def kernels_of(name, capability=89):
    return _cuda_load_module(ptx_of(name, capability).read_text())


def shared_library(source, *flags):
    return built(source, ".so", "-shared", "-Xcompiler=-fPIC", f"-L{toolkit.links()}", *flags)


def run(kernel, *arguments, grid=1, block=64):
    sizes = [(*size, 1, 1)[:3] if isinstance(size, tuple) else (size, 1, 1) for size in (grid, block)]
    kernel(*sizes, list(arguments))


def pointer(tensor):
    return ctypes.c_void_p(tensor.data_ptr())


def marked_lines(name, mark):
    lines = (SOURCES / f"{name}.cu").read_text().splitlines()
    return {number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}")}
