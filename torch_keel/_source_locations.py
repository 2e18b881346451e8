"""Tells the extension which files are PyTorch's, a package's or the user's, so that reports name the user's lines."""

import os
import site
import sysconfig

import torch

from torch_keel import _C, _generated_code


def register() -> None:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    scripts = sysconfig.get_path("scripts")
    ours = [
        *torch.__path__,
        os.path.dirname(__file__),
        *(os.path.join(folder, name) for folder in packages for name in ("numpy", "triton")),
    ]
    # Packages may lie inside the standard library's folder. Their commands, such as pytest, are not the user's either.
    groups = ((ours, True), (packages, False), ([sysconfig.get_path("stdlib")], True), ([scripts], False))
    prefixes = [(os.path.join(folder, ""), is_platform) for folders, is_platform in groups for folder in folders]
    encoded = [(os.fsencode(prefix), is_platform) for prefix, is_platform in [*prefixes, ("<frozen ", True)]]
    _C.start_locating(encoded, _generated_code.frames_of)
    _generated_code.register()
