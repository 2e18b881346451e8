"""What a sandbox's processes see in place of the machine's files."""

import abc
import os
import re
import sys
from collections.abc import Sequence

from keel._sandbox import files, linux, seccomp

DEVICES = ("null", "zero", "full", "random", "urandom", "tty")

_MOST_LINKS = 40
# Libraries make these names real paths before they write under them.
_CACHES = (".cache/huggingface/hub", ".cache/huggingface/datasets", ".cache/torch/hub")
_NAMES_A_FOLDER = re.compile(r"CACHE|(^|_)HOME$|(?<!CERT_)DIR$|^SCRATCH$")


class View(abc.ABC):
    """The view's copy of the real path P lies at ``root + P``. A *location* is a path as the broker sees it.

    A subclass builds the view in the keeper's process, or raises ``OSError`` with the reason why it cannot.
    """

    has_own_network = False
    _programs_root = ""

    def __init__(self, scratch: str, writable: Sequence[str], words: Sequence[str], *, network: bool) -> None:
        self.scratch = scratch
        self.root = os.path.join(scratch, "root")
        self.writable = writable
        self.needs_the_broker = not network
        """Whether the sandbox holds only as long as the broker judges the program's calls."""
        self._cwd = os.getcwd()
        home = os.path.expanduser("~")
        named = [self._cwd, home, *(os.path.join(home, each) for each in _CACHES)]
        for name, value in os.environ.items():
            named += [value, os.path.join(value, "hub")] if names_a_folder(name, value) else ()
        given = [word.rpartition("=")[2] for word in words]
        self._outputs = sorted({_nearest_folder(path) for path in (*named, *given) if not os.path.isfile(path)})
        """The folders under which the program is likely to write."""
        self._landmarks = {*self._outputs, *map(_nearest_folder, (*given, sys.prefix, "/var/tmp", *writable))}
        """The output folders, and others that the program must be able to reach."""
        os.mkdir(self.root)

    @abc.abstractmethod
    def enter(self) -> None:
        """Confines the calling process to the view, and takes its privileges."""

    @abc.abstractmethod
    def permits(self, location: str) -> bool:
        """Whether the program may change that file."""

    def rules(self) -> list[seccomp.Rule]:
        """The view's seccomp rules, which come before the broker's own."""
        return []

    def translate(self, word: str) -> str:
        """An argument of the program, with any absolute path leading into the view."""
        return word

    def make_writable(self, location: str, *, with_content: bool) -> None:  # noqa: B027
        """The broker calls this before the program changes the file itself."""

    def make_listable(self, location: str) -> None:  # noqa: B027
        """The broker calls this before a folder is listed, if the view's rules ask for that."""

    def clean_up(self) -> None:  # noqa: B027
        """Removes what the program has left outside the scratch folder."""

    @abc.abstractmethod
    def _make_enterable(self, location: str) -> None:
        """This is called for each part of a path that is to change. A folder's entries can then be changed."""

    def real_path(self, location: str) -> str | None:
        """Returns None for a location outside the view."""
        return location.removeprefix(self.root) or "/" if files.is_under(location, self.root) else None

    def is_real(self, location: str) -> bool:
        """Whether a change there outlives the run."""
        return files.is_under_any(self.real_path(location) or location, self.writable)

    def locate(self, thread: int, folder: int, path: str, *, follows: bool, changes: bool) -> str:
        """Resolves a thread's path as the kernel will. A relative one starts from its descriptor ``folder``.

        With ``follows``, a symbolic link at the end is followed too.
        """
        top = self._programs_root
        start = "proc/self/cwd" if folder == linux.AT_FDCWD else f"proc/self/fd/{folder}"
        pending = (path if path.startswith("/") else f"/{start}/{path}").rstrip("/").split("/")[::-1]
        location, links = top, 0
        while pending and links <= _MOST_LINKS:
            name = pending.pop()
            if name in ("", ".", ".."):
                location = location.rpartition("/")[0] if name == ".." and location != top else location
                continue
            in_proc = files.is_under(location, f"{top}/proc")
            step = f"{location}/{thread if in_proc and name in ('self', 'thread-self') else name}"
            is_passed = bool(pending) or follows or not path
            if changes and is_passed:
                self._make_enterable(step)
            if not (is_passed and os.path.islink(step)) or (changes and not pending and self._stands_in(step)):
                location = step
                continue
            target = os.readlink(step)
            if target.startswith("/"):
                location = "" if in_proc else top  # A link in /proc is given as its reader sees it.
            pending += target.split("/")[::-1]
            links += 1
        return location or "/"

    def _stands_in(self, link: str) -> bool:
        """Whether the link is the view's way to show a file, and not one to follow."""
        return False


def names_a_folder(variable: str, value: str) -> bool:
    return value.startswith("/") and os.pathsep not in value and bool(_NAMES_A_FOLDER.search(variable))


def temporary_folder() -> str:
    named = os.environ.get("TMPDIR", "")
    return os.path.realpath(named if os.path.isdir(named) else "/tmp")


def _nearest_folder(path: str) -> str:
    path = os.path.realpath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


class RealFiles(View):
    """The view for ``--writable /``, in which every file is the real one."""

    def enter(self) -> None:
        linux.drop_privileges()

    def permits(self, location: str) -> bool:
        return True

    def _make_enterable(self, location: str) -> None:
        pass
