"""The mount table, and the kinds of mount that a view is made of."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path

from keel._sandbox import files, linux

_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 1, 0x20, 0x1000, 0x4000
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC


def table() -> dict[str, str]:
    """Each mount point's type of file system."""
    rows = (line.split(b" ") for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {_unescaped(row[4]): row[row.index(b"-", 6) + 1].decode() for row in rows}


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), path))


def new(kind: str, target: str, options: str = "") -> None:
    linux.call("mount", kind, target, kind, 0, options)


def bind(source: str, target: str) -> None:
    """The mounts below the source are bound too."""
    if not os.path.lexists(target):
        os.mkdir(target) if os.path.isdir(source) else Path(target).touch()
    linux.call("mount", source, target, None, _MS_BIND | _MS_REC, None)


def bind_read_only(source: str, target: str, mount_points: Iterable[str]) -> None:
    bind(source, target)
    _make_read_only(target)
    for point in mount_points:
        try:
            if point != source and files.is_under(point, source):
                _make_read_only(target + point.removeprefix(source))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.EINVAL):  # With these it is out of reach.
                raise


def _make_read_only(target: str) -> None:
    flags = _MS_REMOUNT | _MS_BIND | _MS_RDONLY | os.statvfs(target).f_flag & _LOCKED_FLAGS
    linux.call("mount", None, target, None, flags, None)


def overlay(lower: str, upper: str, work: str, target: str, options: str) -> None:
    # Descriptors spare the paths' commas and colons an escape.
    descriptors = [os.open(path, os.O_PATH) for path in (lower, upper, work)]
    try:
        layers = "lowerdir={},upperdir={},workdir={}".format(*(f"/proc/self/fd/{each}" for each in descriptors))
        new("overlay", target, f"{layers},{options}")
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
