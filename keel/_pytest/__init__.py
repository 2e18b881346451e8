"""The pytest plugin. It does nothing unless one of its options is given."""

from __future__ import annotations  # Every pytest loads this module, and old ones lack these types.

import shlex
import sys
from pathlib import Path
from typing import Any

import pytest

_SETTINGS = ("devices", "memory", "suppress")
_PYTEST = getattr(pytest, "version_tuple", (6,))


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("keel").addoption
    add("--keel", action="store_true", help="run on Keel, and fail each test that has a stream race")
    add("--keel-cuda", action="store_true", help="the same as --keel-gpu a100, unless a model is named")
    add("--keel-gpu", metavar="MODEL", help="like --keel, as that CUDA GPU. `keel gpus` lists them.")
    add("--keel-npu", action="store_true", help="like --keel, and make Keel the tests' torch_npu")
    add("--keel-npu-model", metavar="MODEL", help="like --keel-npu, for another chip than the 910B3")
    add("--keel-devices", metavar="N", help="the number of devices")
    add("--keel-memory", metavar="SIZE", help="each device's capacity, such as 16GB")
    add("--keel-suppress", metavar="FILE", type=Path, action="append", help="do not fail for the reports in FILE")
    add("--keel-skip-unsupported", action="store_true", help="skip each test that meets keel.Unsupported")
    # In a TOML file it is written as a number, and older releases of pytest have no such type.
    number: Any = "int" if _PYTEST >= (8, 4) else "string"
    paths: Any = "paths" if _PYTEST >= (7,) else "args"
    parser.addini("keel_devices", "the default for --keel-devices", number, default=None)
    parser.addini("keel_memory", "the default for --keel-memory", default=None)
    parser.addini("keel_suppress", "files for --keel-suppress", paths)
    parser.addini("keel_skip_unsupported", "the default for --keel-skip-unsupported", "bool")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    given = early_config.known_args_namespace
    activates = given.keel or given.keel_cuda or given.keel_npu or {given.keel_gpu, given.keel_npu_model} != {None}
    skips = given.keel_skip_unsupported or _from_ini(early_config, "skip_unsupported")
    if (activates or skips) and _PYTEST < (7,):
        raise pytest.UsageError(f"keel: its options need pytest 7 or later, and this is {pytest.__version__}")
    if skips:
        early_config.pluginmanager.import_plugin("keel._pytest._unsupported")
    if activates:
        try:
            _activate(early_config)
        except (ImportError, RuntimeError, ValueError) as error:
            raise pytest.UsageError(f"keel: {error}") from None
        early_config.pluginmanager.import_plugin("keel._pytest._races")
    for name in _SETTINGS:
        if getattr(given, f"keel_{name}") and not early_config.pluginmanager.has_plugin("keel._pytest._races"):
            raise pytest.UsageError(f"--keel-{name} needs --keel-gpu, --keel-cuda, --keel-npu or --keel")


def _activate(config: pytest.Config) -> None:
    from keel import _in_process
    from keel._options import Options

    given = vars(config.known_args_namespace)
    options = Options(
        cuda=given["keel_cuda"],
        gpu=given["keel_gpu"],
        npu=given["keel_npu"],
        npu_model=given["keel_npu_model"],
        sanitize=True,
        devices=given["keel_devices"] or _from_ini(config, "devices"),
        memory=given["keel_memory"] or _from_ini(config, "memory"),
        suppress=[*(_from_ini(config, "suppress") or ()), *(given["keel_suppress"] or ())],
        option_name=lambda name: (
            f"keel_{name}" if name in _SETTINGS and not given[f"keel_{name}"] else f"--keel-{name}".replace("_", "-")
        ),
    )
    options.apply()
    _in_process.import_keel()
    if unmet := options.unmet():
        flags = [f"--{name}" for name in ("cuda", "npu", "sanitize") if getattr(options, name)]
        values = {name: getattr(options, name) for name in ("gpu", "npu_model", "devices", "memory")}
        flags += [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]
        raise RuntimeError(
            f"it was activated before pytest read its options, with another setting of {' and '.join(unmet)}. "
            f"Run `keel run {shlex.join(flags)} -m pytest {shlex.join(sys.argv[1:])}`."
        )
    sys.modules["torch.keel"].sanitizer._load_suppressions()


def _from_ini(config: pytest.Config, name: str) -> Any:
    try:
        value = config.getini(f"keel_{name}")
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"keel_{name}: {error}") from None
    return None if value == [] else value  # Before pytest 8, that stands for any key that is absent.
