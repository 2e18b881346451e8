"""The broker's answers to calls that change files."""

import errno
import os
from typing import NamedTuple

from keel._sandbox import files, linux
from keel._sandbox.seccomp import Request, Rule, fail_with, has_any
from keel._sandbox.view import View

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _Path(NamedTuple):
    """Which of a call's arguments name a file."""

    path: int | None
    folder: int | None = None
    """A descriptor from which the path starts, or without a path the file's own."""
    follows: bool = False
    flags: int | None = None


_AT = _Path(1, 0)
_OPENS = {"open": _Path(0, flags=1), "openat": _Path(1, 0, flags=2), "creat": _Path(0)}
_RENAMES = {"rename": (_Path(0), _Path(1)), "renameat": (_AT, _Path(3, 2)), "renameat2": (_AT, _Path(3, 2))}
_MAKES = {
    **dict.fromkeys(("mkdir", "mknod"), _Path(0)),
    **dict.fromkeys(("mkdirat", "mknodat"), _AT),
    **dict.fromkeys(("link", "symlink"), _Path(1)),
    "linkat": _Path(3, 2),
    "symlinkat": _Path(2, 1),
}
_REMOVES = {"unlink": _Path(0), "rmdir": _Path(0), "unlinkat": _AT}
_ALTERS = {
    **dict.fromkeys(("truncate", "chmod", "chown", "utime", "utimes", "setxattr", "removexattr"), _Path(0, None, True)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), _Path(0)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), _Path(None, 0)),
    **dict.fromkeys(("fchmodat", "futimesat"), _Path(1, 0, True)),
    "fchownat": _Path(1, 0, True, flags=4),
    "utimensat": _Path(1, 0, True, flags=3),
}


class FileCalls:
    """Prepares the view for each change, refuses what the view does not permit, and keeps both lists."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.touched: dict[str, None] = {}
        """These are real paths, in the order of their first change."""
        self.refused: dict[str, None] = {}
        self.handlers = {
            **dict.fromkeys(_OPENS, self._open),
            **dict.fromkeys(_RENAMES, self._rename),
            **dict.fromkeys(_MAKES, self._make),
            **dict.fromkeys(_REMOVES, self._remove),
            **dict.fromkeys(_ALTERS, self._alter),
            "chdir": self._enter,
        }

    def rules(self) -> list[Rule]:
        with_flags = {name: where.flags for name, where in _OPENS.items() if where.flags is not None}
        return [
            # A filter cannot see these two's arguments.
            *(Rule(name, fail_with(errno.ENOSYS)) for name in ("openat2", "io_uring_setup")),
            *self._view.rules(),
            *(Rule(name, condition=has_any(flags, _WRITES)) for name, flags in with_flags.items()),
            *(Rule(name) for name in self.handlers if name not in with_flags),
        ]

    def _open(self, request: Request) -> int | None:
        where = _OPENS[request.call]
        flags = _WRITES if where.flags is None else request.integer(where.flags)
        follows = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        location = self._locate(request, where._replace(follows=follows), changes=bool(flags & _WRITES))
        if not flags & _WRITES:
            self._view.make_listable(location)
            return None
        if flags & os.O_EXCL and os.path.lexists(location) and not flags & os.O_DIRECTORY:
            return errno.EEXIST
        # The kernel judges devices, pipes, and the files that the user has opened for the run.
        is_given = request.path(where.path or 0).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        if is_given or (os.path.exists(location) and not os.path.isfile(location)):
            return None
        if error := self._admit(location):
            return error
        if flags & (_WRITES & ~os.O_CREAT):
            self._view.make_writable(location, with_content=not flags & os.O_TRUNC)
        return None

    def _make(self, request: Request) -> int | None:
        location = self._locate(request, _MAKES[request.call])
        return None if os.path.lexists(location) else self._admit(location)

    def _remove(self, request: Request) -> int | None:
        location = self._locate(request, _REMOVES[request.call])
        return self._admit(location) if os.path.lexists(location) else None

    def _alter(self, request: Request) -> int | None:
        where = _ALTERS[request.call]
        if where.flags is not None and request.integer(where.flags) & linux.AT_SYMLINK_NOFOLLOW:
            where = where._replace(follows=False)
        location = self._locate(request, where)
        if not os.path.lexists(location):  # As for a pipe, or a file that has been removed.
            return None
        if error := self._admit(location):
            return error
        self._view.make_writable(location, with_content=True)
        return None

    def _rename(self, request: Request) -> int | None:
        source, target = (self._locate(request, where) for where in _RENAMES[request.call])
        flags = request.integer(4) if request.call == "renameat2" else 0
        if not os.path.lexists(source):
            return errno.ENOENT
        if error := self._admit(source) or self._admit(target):
            return error
        if flags & ~linux.RENAME_NOREPLACE or (flags and os.path.lexists(target)):
            return None
        try:
            files.rename(source, target, self._view.is_real)
        except OSError as failure:
            return failure.errno
        return 0

    def _enter(self, request: Request) -> None:
        self._locate(request, _Path(0, follows=True))

    def _admit(self, location: str) -> int | None:
        if not self._view.permits(location):
            self.refused[location] = None
            return errno.EACCES
        if path := self._view.real_path(location):
            self.touched[path] = None
        return None

    def _locate(self, request: Request, where: _Path, *, changes: bool = True) -> str:
        folder = linux.AT_FDCWD if where.folder is None else request.integer(where.folder)
        path = "" if where.path is None else request.path(where.path)
        return self._view.locate(request.thread, folder, path, follows=where.follows, changes=changes)
