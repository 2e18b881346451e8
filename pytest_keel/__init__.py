"""The pytest plugin. Without ``--keel`` or ``--keel-cuda`` it only adds those two options."""

import importlib
import sys

import pytest

import _keel_boot


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("keel")
    group.addoption("--keel", action="store_true", help="run on Keel, and fail each test that has a stream race")
    group.addoption("--keel-cuda", action="store_true", help='like --keel, and make Keel the tests\' "cuda"')


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if not (options.keel or options.keel_cuda):
        return
    _keel_boot.configure(cuda=options.keel_cuda, sanitize=True)
    try:
        settings = importlib.import_module("torch_keel._C").describe_settings()
    except (ImportError, RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"--keel: {error}") from None
    if not settings["sanitize"] or (options.keel_cuda and not settings["as_cuda"]):
        raise pytest.UsageError(
            "--keel: Keel was activated before pytest read its options. Run `keel run "
            f"{'--cuda ' * options.keel_cuda}--sanitize -m pytest {' '.join(sys.argv[1:])}`."
        )
    early_config.pluginmanager.import_plugin("pytest_keel._races")
