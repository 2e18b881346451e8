"""ATen's own list of its operators and their kernels."""

import functools
from pathlib import Path
from typing import Any

import torchgen
from torchgen.gen import parse_native_yaml


@functools.cache
def parse_native_functions() -> Any:
    folder = Path(torchgen.__file__).parent / "packaged/ATen/native"
    return parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))
