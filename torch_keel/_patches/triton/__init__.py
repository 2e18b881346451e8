"""Runs Triton's kernels through its interpreter. Nothing here is imported until the program imports Triton."""

from types import ModuleType

from keel._patching import patch


def _install(triton: ModuleType) -> None:
    from torch_keel._patches.triton import arithmetic, launches

    launches.install()
    arithmetic.install()


def register() -> None:
    patch.on_import("triton", _install)
