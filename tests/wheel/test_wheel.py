"""The wheel in dist/, as a user without a compiler meets it. `make test-wheel` runs this."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


@pytest.fixture(scope="module", params=os.environ["RELEASES"].split())
def run(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("user")
    shutil.copytree(ROOT / "examples", home / "examples")

    def run(*command, status=0):
        environment = {name: value for name, value in os.environ.items() if "KEEL_" not in name}
        environment |= {"PATH": str(home / "venv/bin"), "PYTHONPATH": "", "GITHUB_ACTIONS": ""}
        result = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    run(sys.executable, "-m", "venv", "venv")
    run("pip", "install", "--no-compile", f"torch=={request.param}", "numpy", "transformers", "pytest")
    (wheel,) = ROOT.glob("dist/*-cp{}{}-manylinux*.whl".format(*sys.version_info))
    start = time.monotonic()
    run("pip", "install", wheel)
    print(f"\nBeside PyTorch {request.param}, {wheel.name} installed in {time.monotonic() - start:.1f} s.")
    run("pip", "install", "--no-compile", f"{wheel}[triton]")
    assert request.param in run("keel", "info")
    yield run
    shutil.rmtree(home)


@pytest.mark.parametrize(
    ("command", "shown"), re.findall(r"```console\n\$ (.*?)\n(.*?)```", README, re.S), ids=lambda _: ""
)
def test_a_command_of_the_readmes(run, command, shown):
    output = run(
        *shlex.split(command), status=66 if "--sanitize" in command else int("deadlock" in shown or "Error" in shown)
    )
    for headline in re.findall(r"^keel: [^:(\n]*|^\w+Error.*", shown, re.M):
        assert headline in output


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", README, re.S), ids=lambda _: "")
def test_a_python_sample_of_the_readmes(run, code):
    assert run("python", "-c", code)


def test_the_bundled_kernel_library_is_found(run):
    assert "libkeel_kernels_aten.so" in re.sub(
        r"\s", "", run("/usr/bin/env", "KEEL_KERNELS=aten", "COLUMNS=400", "keel", "info")
    )
