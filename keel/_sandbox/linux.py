"""The system calls that Python does not wrap. Each raises ``OSError``."""

import ctypes
import errno
import os
import struct
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

# Each call's number on x86-64, and on arm64 if it exists there.
_TABLE = """
    bind 49 200, capget 125 90, capset 126 91, chdir 80 49, chmod 90, chown 92, connect 42 203, creat 85, fchmod 91 52,
    fchmodat 268 53, fchown 93 55, fchownat 260 54, fremovexattr 199 16, fsetxattr 190 7, futimesat 261,
    io_uring_setup 425 425, ioctl 16 29, kill 62 129, landlock_add_rule 445 445, landlock_create_ruleset 444 444,
    landlock_restrict_self 446 446, lchown 94, link 86, linkat 265 37, lremovexattr 198 15, lsetxattr 189 6, mkdir 83,
    mkdirat 258 34, mknod 133, mknodat 259 33, mount 165 40, open 2, openat 257 56, openat2 437 437,
    pidfd_send_signal 424 424, prctl 157 167, removexattr 197 14, rename 82, renameat 264 38, renameat2 316 276,
    rmdir 84, rt_sigqueueinfo 129 138, seccomp 317 277, sendmmsg 307 269, sendmsg 46 211, sendto 44 206,
    setxattr 188 5, socket 41 198, symlink 88, symlinkat 266 36, truncate 76 45, unlink 87, unlinkat 263 35,
    unshare 272 97, utime 132, utimensat 280 88, utimes 235
"""
_COLUMN, AUDIT_ARCH = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}.get(os.uname().machine, (3, 0))
NUMBERS = {row[0]: int(row[_COLUMN]) for row in map(str.split, _TABLE.split(",")) if len(row) > _COLUMN}

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2

_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
# What root needs to act on any user's files and processes: CAP_CHOWN to CAP_SETUID, then CAP_NET_BIND_SERVICE,
# CAP_IPC_LOCK, CAP_SYS_NICE and CAP_SYS_RESOURCE.
_HARMLESS_CAPABILITIES = 0xFF | 1 << 10 | 1 << 14 | 1 << 23 | 1 << 24


def call(name: str, *arguments: Any) -> int:
    """Texts are passed as C strings."""
    if name not in NUMBERS:
        raise OSError(errno.ENOSYS, f"Keel does not know the system calls of {os.uname().machine}")
    words = [
        ctypes.c_long(each) if isinstance(each, int) else os.fsencode(each) if isinstance(each, str) else each
        for each in (NUMBERS[name], *arguments)
    ]
    if (result := _libc.syscall(*words)) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    """No program that is started from here regains any, be it sudo."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = (ctypes.c_uint32 * 6)()
    call("capget", header, sets)
    kept = sets[1] & _HARMLESS_CAPABILITIES if os.geteuid() == 0 else 0
    call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
