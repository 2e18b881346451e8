"""What is installed with ``torch_keel``, found without importing it."""

import importlib.metadata
from pathlib import Path


def version() -> str:
    return importlib.metadata.version("torch-keel")


def native_folder() -> Path:
    return Path(str(importlib.metadata.distribution("torch-keel").locate_file("torch_keel")))
