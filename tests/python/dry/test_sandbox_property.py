"""Random file operations in a dry run change nothing, and come out as they would without it."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import KEEL, environment_with, slow

PROGRAMS = Path(__file__).with_name("programs")
FOLDERS = ("work", "home", "data")
NAMES = ("a", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "f", "f/a", "large")
CONTENT = ("write", "append", "truncate", "remove", "mkdir", "rmdir", "rename", "rename", "rmtree")
OTHERS = ("link", "symlink", "chmod", "touch", "label")


@pytest.fixture(scope="session")
def binary():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        command = ["cc", "-static", "-o", f"{folder}/static", PROGRAMS / "file_operations.c"]
        if subprocess.run(command, check=False).returncode:
            pytest.skip("there is no static C library")
        yield f"{folder}/static"


def plant(machine, seed, kinds, *, is_absolute):
    """Fills the folders, and gives the command that works on them."""
    for folder in FOLDERS:
        (machine.top / folder / "d/e").mkdir(parents=True)
        for name in ("a", "d/a", "d/e/a", "large"):
            (machine.top / folder / name).write_text(f"{folder}/{name}" * (50_000 if name == "large" else 1))
    choose = random.Random(seed).choice
    starts = ("", "../home/", "../data/", *(f"{machine.top}/{folder}/" for folder in FOLDERS if is_absolute))
    operations = [
        (choose(("python", "shell", "static")), choose(kinds), *(choose(starts) + choose(NAMES) for _ in range(2)))
        for _ in range(250)
    ]
    (machine.top / "operations.json").write_text(json.dumps(operations))
    machine.hand_over()
    return [PROGRAMS / "file_operations.py", machine.top / "operations.json"]


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 12))])
def test_the_program_sees_what_it_would_without_the_sandbox(machine, binary, seed):
    # Without namespaces, a folder that the command does not name is a link until something in it changes.
    folders = [machine.top / name / "d/e" for name in FOLDERS if not machine.has_namespaces]
    command = [*plant(machine, seed, CONTENT, is_absolute=machine.has_namespaces), binary, "compare", *folders]
    before = machine.state()
    inside = machine.dry_run(*command).stdout
    assert machine.state() == before
    assert inside.splitlines() == machine.run(sys.executable, *command).stdout.splitlines()
    assert machine.state() != before


@pytest.mark.parametrize("victim", ["nobody", slow("keel"), "job"])
def test_nothing_changes_even_if_the_run_is_killed(machine, binary, victim):
    command = [
        *plant(machine, victim, CONTENT + OTHERS, is_absolute=True),
        binary,
        "end" if victim == "nobody" else "hang",
    ]
    before = machine.state()
    with subprocess.Popen(
        [*machine.prefix, KEEL, "run", "--dry-run", *command],
        cwd=machine.work,
        env=environment_with(**machine.environment),
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        assert sum(run.stdout.readline().endswith(b"True\n") for _ in range(120)) > 10
        scratch = scratch_folders_of(run.pid)
        if victim != "nobody":
            assert scratch
            os.kill(run.pid if victim == "keel" else -run.pid, signal.SIGKILL)
        run.stdout.read()  # This returns when the last process of the run has gone.
    assert machine.state() == before
    deadline = time.monotonic() + 30
    while any(map(os.path.exists, scratch)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def scratch_folders_of(process):
    try:
        return [path for path in map(os.readlink, Path(f"/proc/{process}/fd").iterdir()) if "/keel-dry-" in path]
    except FileNotFoundError:
        return []
