"""Finds what the words after ``keel run``'s options mean."""

import importlib.machinery
import importlib.util
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

_CANNOT_EXECUTE = 126


class Program(NamedTuple):
    path: str
    arguments: list[str]
    is_keels_python: bool = False

    def execute(self) -> NoReturn:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        try:
            os.execv(self.path, self.arguments)
        except OSError as error:
            cause = "its interpreter was not found" if isinstance(error, FileNotFoundError) else error.strerror
            print(f"keel run: {self.arguments[0]!r} cannot be run: {cause}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_EXECUTE)


def find_program(words: list[str], *, is_module: bool) -> Program:
    if not words:
        raise ValueError("name a script, a command, or a module after -m")
    name = words[0]
    is_python = re.fullmatch(r"python[\d.]*", os.path.basename(name))
    _refuse_notebook(words[1] if is_python and words[1:] else name)
    if is_module:
        _check_module(name)
        return _in_python("-m", *words)
    if name == "-" or _is_for_python(name):
        return _in_python(*words)
    return _find_command(words)


def _in_python(*words: str) -> Program:
    return Program(sys.executable, [sys.executable, *words], is_keels_python=True)


def _refuse_notebook(name: str) -> None:
    # To Python it is one dictionary, which may well evaluate.
    if name.lower().endswith(".ipynb"):
        raise ValueError(
            f"{name!r} is a notebook. Put `%load_ext keel` in its first cell, or run "
            f"`keel run [OPTIONS] jupyter execute {shlex.quote(name)}`."
        )


def _check_module(name: str) -> None:
    package = name.partition(".")[0]
    is_here = importlib.machinery.PathFinder.find_spec(package, [os.getcwd()])
    if not package or not (is_here or importlib.util.find_spec(package)):
        raise ValueError(f"there is no module {name!r}")


def _is_for_python(name: str) -> bool:
    path = Path(name)
    if path.is_dir():
        return any(path.glob("__main__.*"))
    if not path.is_file() or path.suffix == ".py":
        return path.exists()  # A pipe cannot be looked into.
    start = _first_line(name)
    if start.startswith(b"#!"):
        return b"python" in start
    return not start.startswith(b"\x7fELF") and path.suffix not in (".sh", ".bash")


def _find_command(words: list[str]) -> Program:
    import shutil
    import sysconfig

    # With this, `python` and `torchrun` have Keel though its environment has not been activated.
    scripts = sysconfig.get_path("scripts")
    if scripts not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
    name = words[0]
    path = name if os.path.isfile(name) else shutil.which(name)
    if path is None:
        raise ValueError(_why_not_found(name))

    start = _first_line(path)
    if start.startswith(b"#!") and start.endswith(b"\r\n"):
        raise ValueError(f"{name!r} has Windows line endings, with which Linux cannot find its interpreter")
    if not os.access(path, os.X_OK):
        raise ValueError(f"{name!r} is not executable: run `chmod +x {shlex.quote(name)}`, or name its interpreter")
    if not start.startswith((b"#!", b"\x7fELF")):
        shell = shutil.which("bash") or "/bin/sh"  # A shell runs such a file so too.
        return Program(shell, [shell, path, *words[1:]])
    return Program(os.path.abspath(path), words)


def _why_not_found(name: str) -> str:
    if os.path.isdir(name):
        return f"{name!r} is a folder without a __main__.py"
    if " " in name:
        return f"there is no script or command {name!r}. If it is several words, give them as separate arguments."
    if name.endswith((".py", ".sh")) or os.sep in name:
        return f"there is no script {name!r}"
    return f"there is no script or command {name!r}. To run a module, such as torch.distributed.run, use -m."


def _first_line(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.readline(256)
