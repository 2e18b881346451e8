"""Activates the target of the folder that is being tested.

Keel's settings are fixed once it is active, so a pytest process has one target. run_all.py starts a process for each.
KEEL_TEST_X sets KEEL_X for the tests, as in `KEEL_TEST_GPU=t4 pytest tests/python/cuda_no_sanitizer`.
"""

import os
import resource
import signal
import sys
from pathlib import Path

import pytest
import standins

HERE = Path(__file__).parent
RLIMIT_LOCKS = 10

_SANITIZED = {"KEEL_SANITIZE": "1"}
_FOR_RANKS = _SANITIZED | {"KEEL_DEVICES": "4", "KEEL_MEMORY": "256MiB"}

# Each folder's settings. There are two devices unless it says otherwise. With the sanitizer, a report fails its test.
TARGETS = {
    "keel": {},
    "dry": {},
    "sanitizer": _SANITIZED,
    "staged": _SANITIZED | {"KEEL_DRIVER": "example"},
    "library": _SANITIZED | {"KEEL_KERNELS": "aten", "KEEL_DEVICES": "1"},
    "ranks": _FOR_RANKS,
    "nccl": _FOR_RANKS | {"KEEL_GPU": "h100", "TORCH_DIST_USE_NCCL2": "0"},
    "cuda": _SANITIZED | {"KEEL_GPU": "h100"},
    "cuda_triton": _SANITIZED | {"KEEL_GPU": "h100"},
    "cuda_kernels": _SANITIZED | {"KEEL_GPU": "h100"},
    "cuda_no_sanitizer": {"KEEL_GPU": "h100"},
    "cuda_frameworks": _SANITIZED | {"KEEL_GPU": "a100", "KEEL_DEVICES": "1"},
    "npu": _SANITIZED | {"npu": "1"},
}

for name in [name for name in os.environ if name.startswith("KEEL_") and not name.startswith("KEEL_TEST_")]:
    del os.environ[name]
GIVEN = {name.replace("_TEST", "", 1): value for name, value in os.environ.items() if name.startswith("KEEL_TEST_")}
os.environ.update({"KEEL_DEVICES": "2"} | GIVEN)

# A script's background jobs ignore Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--every-sample", action="store_true", help="run the slow tests, and all of PyTorch's samples")


def folders_of(argument):
    """A file beside this one counts as part of keel/."""
    path = Path(argument.partition("::")[0]).resolve()
    if HERE.is_relative_to(path):
        return TARGETS.keys()
    if not path.is_relative_to(HERE):
        return ()
    first = path.relative_to(HERE).parts[0]
    return [first if (HERE / first).is_dir() else "keel"]


def target_of(config):
    folders = sorted({folder for argument in config.args for folder in folders_of(argument)}) or ["keel"]
    if unknown := [folder for folder in folders if folder not in TARGETS]:
        raise pytest.UsageError(f"tests/python/{unknown[0]} has no target. Add it to TARGETS in {__file__}.")
    if any(TARGETS[folder] != TARGETS[folders[0]] for folder in folders):
        raise pytest.UsageError(
            f"A process has one target, and these folders need different ones: {', '.join(folders)}.\n"
            f"Name one, as in `pytest tests/python/{folders[0]}`, or run them all with `make test WHAT=python`."
        )
    return TARGETS[folders[0]]


def pytest_sessionstart(session):
    target = target_of(session.config)
    if session.config.pluginmanager.has_plugin("dsession"):  # pytest-xdist's first process runs no tests.
        return
    if target and "torch_keel" in sys.modules:
        raise pytest.UsageError("Keel was imported before its target was set. Run pytest without Keel's own options.")
    settings = target | GIVEN
    is_npu = bool(settings.pop("npu", None))
    os.environ.update(settings)
    if driver := settings.get("KEEL_DRIVER"):
        standins.select(driver)
    if target:
        start_a_run(is_npu)
    import torch_keel  # noqa: F401

    if settings.get("KEEL_SANITIZE"):
        session.config.pluginmanager.import_plugin("keel._pytest._races")


def start_a_run(is_npu):
    """Does what the plugin's options do, except that the programs which tests start stay outside the run."""
    from keel._options import Options

    path, limit = os.environ.get("PYTHONPATH", ""), resource.getrlimit(RLIMIT_LOCKS)
    Options(npu=is_npu).apply()
    os.environ["PYTHONPATH"] = path
    resource.setrlimit(RLIMIT_LOCKS, limit)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("every_sample"):
            item.add_marker(pytest.mark.skip(reason="`make test-all` runs it"))


def pytest_terminal_summary(terminalreporter):
    def count(*outcomes):
        reports = [report for outcome in outcomes for report in terminalreporter.stats.get(outcome, ())]
        return sum("::test_keel_does_what_a_gpu_does[" in report.nodeid for report in reports)

    if run := count("passed", "xfailed", "failed"):
        skipped = f" {count('skipped')} more need other packages." * bool(count("skipped"))
        terminalreporter.write_line(f"Keel is right in {count('passed')} of {run} CUDA cases.{skipped}")
