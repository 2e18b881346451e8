import functools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from support import KEEL, run

from fidelity.runner import Runner, Target
from machine import USER


@pytest.fixture(scope="session")
def plain_runner():
    with Runner(Target(("--gpu", "a100"))) as shared:
        yield shared


@pytest.fixture
def on_a100(plain_runner, tmp_path):
    """Runs code or a program, in tmp_path, and checks its exit status."""

    def run(program, *flags, arguments=(), status=0, **environment):
        if isinstance(program, str):
            code, program = textwrap.dedent(program), tmp_path / "program.py"
            program.write_text(f"import os, torch; os.chdir({str(tmp_path)!r})\n{code.lstrip()}")
        outcome = plain_runner.run(
            program, [*map(str, arguments)], flags=[*map(str, flags)], seconds=120, environment=environment
        )
        assert outcome.status == status, outcome.stdout + outcome.stderr
        return outcome

    return run


@pytest.fixture
def dry_run(on_a100):
    return lambda program, *flags, **options: on_a100(program, "--dry-run", *flags, **options)


@pytest.fixture
def answered(dry_run, tmp_path):
    """Gives a dry run's standard error, and its fullest device's entry in the report."""

    def run(program, *flags, **options):
        outcome = dry_run(program, "--report", tmp_path / "report.json", *flags, **options)
        report = json.loads((tmp_path / "report.json").read_text())
        assert (report["version"], report["fits"]) == (1, report["memory"][0]["fits"])
        return outcome.stderr, report["memory"][0]

    return run


class Machine:
    """Runs commands with some of machine.py's traits, in a folder that any user may enter."""

    def __init__(self, traits, top):
        self.traits, self.top = traits, top
        self.has_namespaces = "no-namespaces" not in traits
        self.work, self.home = top / "work", top / "home"
        for folder in (self.work, self.home, top / "tmp"):
            folder.mkdir()
        self.prefix = [sys.executable, Path(__file__).with_name("machine.py"), traits]
        path = f"{KEEL.parent}:{os.environ['PATH']}"
        self.environment = {"HOME": str(self.home), "TMPDIR": str(top / "tmp"), "USER": "someone", "PATH": path}

    def hand_over(self):
        """Makes the files the user's. With `shared` they stay root's and anyone may write them, as a team's."""
        for path in (self.top, *self.top.rglob("*")):
            if "shared" in self.traits and not path.is_symlink():
                path.chmod(0o777 if path.is_dir() else path.stat().st_mode | 0o666)
            elif "user" in self.traits and os.geteuid() == 0:
                os.lchown(path, USER, USER)

    def run(self, *command, status=0, **environment):
        return run([*self.prefix, *command], cwd=self.work, status=status, **self.environment | environment)

    def dry_run(self, *arguments, status=1, **environment):
        """Most of these programs save time by not using the device, so their verdict is unknown."""
        return self.run(KEEL, "run", "--gpu", "t4", "--dry-run", *arguments, status=status, **environment)

    def state(self):
        """Each file's content, and all that `stat` tells of it but the time of its last read."""
        return {
            path: (path.is_file() and path.read_bytes(), it[:7], it.st_mtime_ns, it.st_ctime_ns, _attributes_of(path))
            for path in (self.top, *self.top.rglob("*"))
            for it in [path.lstat()]
        }


def _attributes_of(path):
    return os.listxattr(path, follow_symlinks=False)


@functools.cache
def _can_be(traits):
    """Whether this machine's kernel allows what that one's does."""
    needed = "landlock.version()" if "no-namespaces" in traits else "namespaces.unshare(network_too=True)"
    probe = [sys.executable, "-c", f"from keel._sandbox import landlock, namespaces; {needed}"]
    command = [sys.executable, Path(__file__).with_name("machine.py"), traits.replace("no-landlock", ""), *probe]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(params=["root", "user", "user,shared", "no-namespaces", "user,no-namespaces"])
def machine(request):
    if not _can_be(request.param):
        pytest.skip(f"this machine cannot act as one with {request.param}")
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        yield Machine(request.param, Path(top))
