"""Stands in for Triton's driver. Its JIT and its compiler run as they are, and Keel's machine runs their IR.

Nothing here is imported until the program imports Triton.
"""

from types import ModuleType

from keel._patching import patch


def _install(triton: ModuleType) -> None:
    from torch_keel._patches.triton import autotuning, driver

    driver.install()
    autotuning.install()


def register() -> None:
    patch.on_import("triton", _install)
