"""The pytest plugin."""

import json
import sys

import pytest
from support import keel_run, run, slow, write

RACE = """
import torch

def race():
    x = torch.ones(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.neg()
"""


def run_pytest(folder, *options, status, **environment):
    return run([sys.executable, "-m", "pytest", "-q", "-rA", *options], cwd=folder, status=status, **environment).stdout


def test_the_plugin_is_inert_without_its_option(tmp_path):
    write(tmp_path / "test_it.py", "import sys\ndef test_it(): assert not {'torch', 'torch_keel'} & set(sys.modules)")
    run_pytest(tmp_path, status=0)


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_the_plugin_fails_the_tests_that_race_and_no_others(tmp_path, options):
    write(tmp_path / "conftest.py", "import torch\nassert torch.cuda.is_available()")
    tests = """
def test_first(): race()
def test_clean(): assert torch.ones(8, device="cuda").sum() == 8
def test_again(): race()
"""
    write(tmp_path / "test_it.py", RACE + tests)
    output = run_pytest(
        tmp_path, "--keel-cuda", *options, status=1, GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(tmp_path)
    )
    assert output.count("\n::error file=test_it.py,line=6,") == 1
    assert "2 failed, 1 passed" in output
    assert "PASSED test_it.py::test_clean" in output
    assert "test_it.py:6  x.neg()" in output


def test_the_plugin_reports_a_race_during_collection(tmp_path):
    write(tmp_path / "test_it.py", RACE + "race()\ndef test_it(): pass")
    assert "stream race" in run_pytest(tmp_path, "--keel-cuda", status=2)


SETTINGS = """
import keel, pytest, resource

def test_devices(): assert (torch.cuda.device_count(), torch.cuda.mem_get_info()[1] >> 30) == (3, 200)
def test_known(): race()
def test_quantized(): torch.quantize_per_tensor(torch.ones(2, device="cuda"), 0.1, 0, torch.qint8)

def test_unsupported_after_a_race():
    x = torch.ones(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.abs()
    raise keel.Unsupported

def test_its_own_failure():
    try:
        raise keel.Unsupported
    except NotImplementedError:
        assert False

def test_filling_the_device_does_not_fill_the_host():
    before, kept = resource.getrusage(0).ru_maxrss, []
    for size in (100 << 30, 1 << 30, 1 << 22):
        with pytest.raises(torch.OutOfMemoryError):
            while resource.getrusage(0).ru_maxrss - before < 256 << 10:
                kept.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
"""

INI = """
[pytest]
keel_devices = 3
keel_memory = 200Gi
keel_suppress = known.txt
keel_skip_unsupported = true
"""


@pytest.mark.parametrize(
    ("ini", "options"),
    [
        (INI, ["-n", "1"]),
        (
            "[pytest]\nkeel_devices = 2",
            ["--keel-devices=3", "--keel-memory=200GB", "--keel-suppress=known.txt", "--keel-skip-unsupported"],
        ),
    ],
    ids=["ini", "options"],
)
def test_settings_suppressions_and_skips(tmp_path, ini, options):
    write(tmp_path / "pytest.ini", ini)
    write(tmp_path / "known.txt", "race:test_it.py:race$")
    write(tmp_path / "test_it.py", RACE + SETTINGS)
    write(tmp_path / "test_module.py", "import keel\nraise keel.Unsupported('at import')")
    command = ["--report=report.json", "pytest", "-rA", "--keel-gpu=h100", *options]
    output = keel_run(*command, cwd=tmp_path, status=1).stdout
    assert "2 failed, 3 passed, 2 skipped" in output
    assert "FAILED test_it.py::test_unsupported_after_a_race" in output
    assert "FAILED test_it.py::test_its_own_failure" in output
    assert "keel: 2 tests skipped as unsupported" in output
    assert "keel: 1 report suppressed" in output
    (report,) = json.loads((tmp_path / "report.json").read_text())["reports"]
    assert report["at"]["source"] == "x.abs()"


def test_the_ini_keys_alone_activate_nothing(tmp_path):
    write(tmp_path / "pytest.ini", INI)
    write(tmp_path / "test_it.py", "import sys\ndef test_it(): assert 'torch' not in sys.modules")
    run_pytest(tmp_path, status=0)


@pytest.mark.parametrize(
    ("ini", "options", "message"),
    [
        ("", ["--keel", "--keel-memory=lots"], "--keel-memory 'lots' is not valid"),
        ("keel_memory = lots", ["--keel"], "keel_memory 'lots' is not valid"),
        ("keel_devices = two", ["--keel"], "keel_devices"),
        ("keel_suppress = absent.txt", ["--keel"], "absent.txt: No such file"),
        ("", ["--keel-devices=2"], "--keel-devices needs --keel-gpu"),
    ],
)
def test_a_bad_setting_is_named_as_it_was_given(tmp_path, ini, options, message):
    write(tmp_path / "pytest.ini", f"[pytest]\n{ini}")
    assert message in run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, status=4).stderr


# Stands in for pytest 7 with pluggy 1.0 where nothing is installed.
AS_IF_OLDER = """
import pluggy, pytest
pluggy.__version__ = "1.0.0"
getini = pytest.Config.getini
pytest.Config.getini = lambda config, name: (getini(config, name) or []) if "keel" in name else getini(config, name)
"""


@pytest.fixture(
    params=[
        "imitated",
        slow("pytest==7.4.4 pluggy==1.0.0"),
        slow("pytest==7.4.4"),
        slow("pytest==8.0.0"),
    ]
)
def older_pytest(request, tmp_path):
    if request.param != "imitated":
        return install(request.param.split(), tmp_path / "packages")
    write(tmp_path / "as_if_older.py", AS_IF_OLDER)
    return {"PYTEST_PLUGINS": "as_if_older"}


def install(requirements, folder):
    """Gives the variables that select them. Other plugins are left out, since they need a newer pytest."""
    run([sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder, *requirements])
    return {"PYTHONPATH": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "keel._pytest"}


def test_the_plugin_works_with_an_older_pytest(tmp_path, older_pytest):
    tests = """
import keel
def test_races(): race()
def test_unsupported(): raise keel.Unsupported
def test_clean(): assert torch.ones(8, device="cuda").sum() == 8
def test_leaves_an_error(): torch.ones(1, device="cuda")[torch.tensor([5], device="cuda")]
"""
    write(tmp_path / "test_it.py", RACE + tests)
    write(tmp_path / "test_plain.py", "def test_it(): pass")
    run_pytest(tmp_path, "test_plain.py", status=0, **older_pytest)
    run_pytest(tmp_path, "test_plain.py", "--keel-gpu=h100", status=0, **older_pytest)
    output = run_pytest(tmp_path, "test_it.py", "--keel-cuda", "--keel-skip-unsupported", status=1, **older_pytest)
    assert "1 failed, 2 passed, 1 skipped" in output
    assert "FAILED test_it.py::test_races" in output
    assert "ERROR test_it.py::test_leaves_an_error" in output


@pytest.mark.slow
def test_a_pytest_that_is_too_old_runs_without_the_options(tmp_path):
    environment = install(["pytest==6.2.5"], tmp_path / "packages")
    write(tmp_path / "test_it.py", "def test_it(): pass")
    run_pytest(tmp_path, "test_it.py", status=0, **environment)
    command = [sys.executable, "-m", "pytest", "--keel"]
    assert "need pytest 7 or later" in run(command, cwd=tmp_path, status=4, **environment).stderr
