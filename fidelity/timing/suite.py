"""What `make on-gpu` times: the kernels that published tables lack, and a few whole steps."""

import importlib.util
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence

from fidelity import ROOT

PREFIX = "timed\t"

# Each has a module's name and arguments, and its input's sizes.
_IMAGE_LAYERS = [
    ("Conv2d", [64, 64, 3, 1, 1], [256, 64, 56, 56]),
    ("Conv2d", [256, 1024, 1], [256, 256, 14, 14]),
    ("Conv2d", [3, 64, 7, 2, 3], [256, 3, 224, 224]),
    ("Conv2d", [128, 128, 3, 1, 1, 1, 32], [256, 128, 28, 28]),
    ("Conv2d", [144, 144, 3, 1, 1, 1, 144], [256, 144, 56, 56]),
    ("Conv2d", [192, 192, 7, 1, 3, 1, 192], [256, 192, 28, 28]),
    ("BatchNorm2d", [64], [256, 64, 56, 56]),
    ("GroupNorm", [32, 320], [32, 320, 64, 64]),
    ("MaxPool2d", [3, 2, 1], [256, 64, 112, 112]),
]
_ROW_LAYERS = [
    ("LayerNorm", [96], [802816, 96]),
    ("LayerNorm", [4096], [16384, 4096]),
    ("RMSNorm", [4096], [16384, 4096]),
    ("Softmax", [-1], [131072, 1024]),
    ("LogSoftmax", [-1], [4096, 50304]),
    ("Dropout", [0.1], [16384, 8192]),
    ("GELU", [], [16384, 8192]),
]
_TIMM_MODELS = [
    ("resnet50", "nchw"),
    ("resnet50", "nhwc"),
    ("convnext_tiny", "nhwc"),
    ("efficientnet_b0", "nhwc"),
    ("vit_base_patch16_224", "nchw"),
    ("swin_tiny_patch4_window7_224", "nchw"),
]


def _workloads() -> Iterator[list[object]]:
    for sizes in ((768, 12, 12, 8, 1024), (768, 12, 12, 1, 64), (2048, 16, 8, 4, 2048)):
        yield ["gpt", *sizes]
    for dtype, n in itertools.product(("float16", "tf32", "float32"), (4096, 50257, 50258, 50304)):
        yield ["product", dtype, 8192, n, 1024]
    backends = ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")
    for backend, shape, trains in itertools.product(backends, ((32, 16, 512, 64), (2, 32, 4096, 128)), (False, True)):
        yield ["attention", backend, *shape, trains]
    for layer, layout, trains in itertools.product(_IMAGE_LAYERS, ("nchw", "nhwc"), (False, True)):
        yield ["layer", *layer, "float16", layout, trains]
    for on_rows in _ROW_LAYERS:
        yield ["layer", *on_rows, "float16", "nchw", True]
    yield ["gpt", 768, 12, 4, 8, 1024, 1, "compiled"]
    yield from (workload for package, workload in _steps_of_libraries() if importlib.util.find_spec(package))


def _steps_of_libraries() -> Iterator[tuple[str, list[object]]]:
    """Each comes with the package that it needs."""
    for backend in ("FLASH_ATTENTION", "CUDNN_ATTENTION"):
        yield "transformers", ["llama_1b", backend, 4, 2048]
    yield "transformers", ["transformer_in_float32", "bert_large", "infer", 8, 512]
    yield "transformers", ["transformer_in_float32", "gpt2_large", "train", 2, 1024]
    for name, mode in itertools.product(("resnet18", "mobilenet_v2"), ("infer", "train")):
        yield "torchvision", ["torchvision_model", name, mode, "float32"]
    for (name, layout), mode in itertools.product(_TIMM_MODELS, ("infer", "train")):
        yield "timm", ["timm_model", name, mode, 256, 224, layout, ""]


WORKLOADS = list(map(json.dumps, _workloads()))


def results_in(output: str) -> dict[str, str]:
    """Returns the probe's JSON for each workload that it has finished."""
    lines = [line for line in output.splitlines(keepends=True) if line.startswith(PREFIX) and line.endswith("\n")]
    return dict(line.rstrip().split("\t")[1:] for line in lines)


def measure(workloads: Sequence[str], seconds: float, launcher: Sequence[str] = ()) -> dict[str, float | str]:
    """Returns what is done by then. A workload that fails has its error in place of its seconds."""
    command = [*launcher, sys.executable, "-m", "fidelity.timing.probe", "time"]
    try:
        given = "\n".join(workloads).encode()
        output = subprocess.run(
            command, input=given, capture_output=True, cwd=ROOT, timeout=seconds, check=False
        ).stdout
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
    return {workload: json.loads(result) for workload, result in results_in(output.decode()).items()}
