"""Has the kernel refuse every write outside some folders, for a process and all that it starts."""

import os
import struct
from collections.abc import Iterable

from keel._sandbox import linux

_ASK_VERSION = 1
_PATH_BENEATH = 1

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = 0x1FF0
_REFER = 1 << 13  # From version 2.
_TRUNCATE = 1 << 14  # From version 3.


def version() -> int:
    """Raises ``OSError`` where there is no Landlock."""
    return linux.call("landlock_create_ruleset", None, 0, _ASK_VERSION)


def write_only_under(paths: Iterable[str]) -> None:
    """Landlock does not cover a file's mode, owner, times or attributes, which the broker therefore guards."""
    handled = _WRITE_FILE | _REMOVE_AND_MAKE | _REFER * (version() >= 2) | _TRUNCATE * (version() >= 3)
    ruleset = linux.call("landlock_create_ruleset", struct.pack("Q", handled), 8, 0)
    for path in filter(os.path.exists, paths):
        rights = handled if os.path.isdir(path) else handled & (_WRITE_FILE | _TRUNCATE)
        descriptor = os.open(path, os.O_PATH)
        linux.call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    linux.call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
