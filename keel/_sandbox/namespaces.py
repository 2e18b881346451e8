"""Gives the calling process mounts, IPC objects and perhaps a network of its own."""

import contextlib
import fcntl
import os
import socket
import struct
from pathlib import Path

from keel._sandbox import linux

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_MS_REC, _MS_PRIVATE = 0x4000, 0x40000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_EVERY_ID = ["0", "0", "4294967295"]


def unshare(*, network_too: bool) -> bool:
    """Returns whether the process is the machine's own root, who needs no user namespace and may mount more."""
    flags = _NEW_MOUNTS | _NEW_IPC | _NEW_NETWORK * network_too
    try:
        linux.call("unshare", flags)
        is_privileged = Path("/proc/self/uid_map").read_text().split() == _EVERY_ID
    except PermissionError:
        _unshare_users_too(flags)
        is_privileged = False
    linux.call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    if network_too:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return is_privileged


def _unshare_users_too(flags: int) -> None:
    """Only a process that stays outside may map more ids than its own."""
    process = os.getpid()
    ready, tell = os.pipe()
    if (mapper := os.fork()) == 0:
        status = 1
        try:
            os.close(tell)
            if os.read(ready, 1):
                _map_ids(process)
                status = 0
        finally:
            os._exit(status)
    try:
        linux.call("unshare", flags | _NEW_USERS)
        os.write(tell, b".")
    finally:
        os.close(ready)
        os.close(tell)
        status = os.waitpid(mapper, 0)[1]
    if status:
        raise PermissionError("the user's ids cannot be mapped")


def _map_ids(process: int) -> None:
    """Each id stays what it is. Root keeps all of them, and anyone else their own."""
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
        with contextlib.suppress(PermissionError):
            Path(f"/proc/{process}", name).write_text("".join(f"{first} {first} {n}\n" for first, _, n in ranges))
            continue
        Path(f"/proc/{process}/setgroups").write_text("deny")
        Path(f"/proc/{process}", name).write_text(f"{own} {own} 1\n")
