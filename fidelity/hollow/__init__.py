"""A hollow GPU: PyTorch's CUDA build over libraries that do nothing.

PyTorch's own host code runs, so it checks, refuses, warns and synchronises as on a GPU. No kernel runs, so values are
wrong, and what NVIDIA's libraries would refuse passes. It is a way to read PyTorch's CUDA sources, and not a GPU.
"""

import dataclasses
import os
import re
import subprocess
import sysconfig
from importlib import metadata
from pathlib import Path

from fidelity import ROOT
from keel._gpus import find_gpu

_PACKAGES = Path(sysconfig.get_path("purelib"))
_BUILD = ROOT / f"build/hollow-{metadata.version('torch')}"  # Each release imports other names.
_SOURCE = Path(__file__).with_name("runtime.cpp")
_NVIDIAS = r"\b(?:__cuda|cuda|cublas|cufft|cusolver|cusparse|nvrtc|nccl|cu)[A-Z]\w*"
# cuSOLVER itself says how large its workspaces are, which takes no GPU, except for geev.
_LEFT_TO_CUSOLVER = r"cusolverDn((?!Xgeev)\w+_bufferSize|(Create|Destroy)\w+|X\w+jSet\w+)"


def environment(model: str) -> dict[str, str]:
    """In which this Python has two such GPUs."""
    if not (_PACKAGES / "torch/lib/libtorch_cuda.so").exists():
        raise SystemExit("The hollow GPU needs PyTorch's CUDA build, as in `make build TORCH=2.14.1`.")
    library = _BUILD / "libcuda.so.1"
    if not library.exists() or library.stat().st_mtime < _SOURCE.stat().st_mtime:
        _build(library)
    columns = {f"HOLLOW_{name}": str(value) for name, value in dataclasses.asdict(find_gpu(model)).items()}
    preload = f"{library} {_BUILD / 'libnvrtc.so.13'}"
    # Without a cache, new memory is zeros, which PyTorch's host code reads as "no error" and "nothing found".
    switches = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "USE_PYTORCH_KERNEL_CACHE": "0", "TORCH_DISABLE_NATIVE_JIT": "1"}
    return {**switches, **os.environ, **columns, "LD_PRELOAD": preload}


def _build(library: Path) -> None:
    _BUILD.mkdir(parents=True, exist_ok=True)
    users = sorted(_PACKAGES.glob("torch/lib/lib*cuda*.so")) + sorted(_PACKAGES.glob("torch/lib/lib*nvrtc.so"))
    imports = subprocess.run(["nm", "-Du", *users], capture_output=True, text=True, check=True).stdout
    names = sorted({name for name in re.findall(_NVIDIAS, imports) if not re.fullmatch(_LEFT_TO_CUSOLVER, name)})
    headers = "".join(path.read_text("latin-1") for path in _PACKAGES.glob("nvidia/cu13/include/cu[fs]*.h"))
    prototypes = dict(re.findall(rf"({_NVIDIAS})\s*\(([^()]*)\)\s*;", headers))
    others = _BUILD / "others.cpp"
    others.write_text("".join(_succeeding(name, prototypes.get(name, "")) for name in names))
    includes = [f"-isystem{_PACKAGES / path}" for path in ("nvidia/cu13/include", "triton/backends/nvidia/include")]
    command = ["c++", "-shared", "-fPIC", "-std=c++20", *includes, str(_SOURCE), str(others)]
    for output in (_BUILD / "libnvrtc.so.13", library):  # PyTorch opens these two by name.
        subprocess.run([*command, f"-Wl,-soname,{output.name}", "-o", str(output)], check=True)


def _succeeding(name: str, prototype: str) -> str:
    """A function that does nothing but ask for a small workspace, if it has such a result."""
    # Floating-point numbers travel in registers of their own.
    parameters = [each for each in prototype.split(",") if not re.fullmatch(r"\s*(float|double) \w+", each)]
    sizes = [re.search(r"(int|size_t)\s*\*\s*\w*(lwork|workspace|buffersize|worksize)", p, re.I) for p in parameters]
    declared = ", ".join(f"{'int' if size and size[1] == 'int' else 'long'}* p{i}" for i, size in enumerate(sizes))
    body = "".join(f"*p{index} = 8; " for index, size in enumerate(sizes) if size)
    return f'extern "C" __attribute__((weak)) int {name}({declared}) {{ {body}return 0; }}\n'
