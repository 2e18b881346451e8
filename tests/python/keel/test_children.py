"""No process of a run is without Keel, unless the run then fails."""

import subprocess
import sys
import sysconfig
import venv

import pytest
from support import keel_run, run_python, slow, write

SHOW = "import torch; print(torch.cuda.get_device_name(), torch.cuda.device_count(), torch.keel.sanitizer.is_enabled())"


@pytest.mark.parametrize(
    "start", ["PYTHONPATH=. {}", "{} -I", slow("{} -E"), slow("env -i {}"), "env -i setsid -w sh -c '\"$@\"' - {} -I"]
)
def test_a_child_that_loses_its_environment_has_keel_and_its_settings(start):
    command = f'{start.format(sys.executable)} -c "{SHOW}"'
    assert keel_run("--gpu", "t4", "--devices", "3", "--sanitize", "sh", "-c", command).stdout == "Tesla T4 3 True\n"


def test_so_has_the_child_of_a_program_that_activates_keel():
    code = f"""
    keel.activate(gpu="t4", sanitize=True)
    subprocess.run([sys.executable, "-I", "-c", {SHOW!r}], env={{}})
    """
    assert run_python(code, prelude="import keel, subprocess, sys").stdout == "Tesla T4 1 True\n"


def test_such_a_child_is_part_of_a_dry_run():
    code = "import torch; torch.empty(1 << 40, device='cuda')"
    assert "does not fit" in keel_run("--gpu=t4", "--dry-run", "env", "-i", sys.executable, "-c", code, status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_python_that_cannot_have_keel_fails_the_run(tmp_path, flags):
    venv.create(tmp_path / "other", symlinks=True)
    code = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r}); import torch"
    command = [str(tmp_path / "other/bin/python"), "-I", "-c", code]
    script = write(tmp_path / "parent.py", f"import subprocess; subprocess.run({command})")
    error = keel_run("--gpu", "t4", *flags, script, status=66).stderr
    assert "other/bin/python -I -c" in error
    assert "used PyTorch without Keel" in error


def test_other_programs_load_nothing_of_keels():
    code = "import sys, torch; print([name for name in sys.modules if name.startswith(('keel', 'torch_keel'))])"
    result = subprocess.run([sys.executable, "-Werror", "-c", code], env={}, capture_output=True, check=True)
    assert (result.stdout, result.stderr) == (b"[]\n", b"")
