"""Writes the docs page of operators that only CUDA has and Keel lacks. It needs KEEL_GPU."""

import re
import sys
from pathlib import Path

import torch
import torchgen
import yaml

import torch_keel  # noqa: F401

INTRODUCTION = """\
# Operators that only CUDA has

In PyTorch {version}, {total} of ATen's overloads have a CUDA kernel and no other that Keel could use. Keel has its own
for {covered} of them. The rest raise `keel.Unsupported`. `make docs/missing-operators.md` generates this page.

| Kind | Overloads |
|---|---|
"""

KINDS = {
    "miopen": "ROCm's, which a CUDA build refuses too",
    "cudnn|_thnn_fused": "Inner parts of layers that work: PyTorch does not choose them on Keel",
    "_cslt|semi_structured": "2:4 sparsity",
    "": "Others",
}


def only_for_cuda():
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    for function in yaml.safe_load(path.read_text()):
        keys = {key.strip() for keys in function.get("dispatch", ()) for key in keys.split(",")}
        if "CUDA" in keys and not any(key == "CPU" or key.startswith("Composite") for key in keys):
            yield function["func"].partition("(")[0]


def main():
    if list(Path(torch.__file__).parent.glob("lib/libtorch_cuda.so")):
        sys.exit("This needs PyTorch's CPU build, in which every CUDA kernel is Keel's.")
    names = sorted(only_for_cuda())
    missing = [name for name in names if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "CUDA")]
    rows = {kind: [] for kind in KINDS.values()}
    for name in missing:
        rows[next(kind for pattern, kind in KINDS.items() if re.search(pattern, name))].append(f"`{name}`")
    version = torch.__version__.partition("+")[0]
    page = INTRODUCTION.format(version=version, total=len(names), covered=len(names) - len(missing))
    Path(sys.argv[1]).write_text(page + "".join(f"| {kind} | {', '.join(row)} |\n" for kind, row in rows.items()))


if __name__ == "__main__":
    main()
