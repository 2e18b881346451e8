"""The broker's answers to calls that name a peer: only the run's own sockets can be reached."""

import errno
import ipaddress
import os
import socket
import struct
from pathlib import Path

from keel._sandbox import linux
from keel._sandbox.outcome import NAME_SERVICE
from keel._sandbox.seccomp import ALLOW, Condition, Request, Rule, fail_with, has_any
from keel._sandbox.view import View

# The filter lets a sendmsg() with exactly these flags pass, which is how its own listener gets to the broker.
UNFILTERED = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL

_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
_LONGEST_ADDRESS = 128
_MMSGHDR_BYTES = 64
_LISTENING = "0A"
_DNS_PORT = 53
_OF_NAME_SERVICES = ("/nscd/", "/nslcd/", "/sss/pipes/", "/systemd/resolve/", "/systemd/userdb/")


class SocketCalls:
    def __init__(self, view: View, gateway: socket.socket) -> None:
        self._view = view
        self._own_inodes = {os.fstat(gateway.fileno()).st_ino}
        self._own_locations: set[str] = set()
        self.refused: dict[str, None] = {}
        self.handlers = dict.fromkeys(("connect", "sendto", "sendmsg", "sendmmsg"), self._reach) | {"bind": self._bind}

    def rules(self) -> list[Rule]:
        return [
            *(Rule("socket", ALLOW, Condition(0, family)) for family in _FAMILIES),
            Rule("socket", fail_with(errno.EAFNOSUPPORT)),
            Rule("sendmsg", ALLOW, Condition(2, UNFILTERED)),
            Rule("sendto", condition=has_any(5)),
            *(Rule(name) for name in self.handlers if name != "sendto"),
        ]

    def _bind(self, request: Request) -> int | None:
        (address,) = _addresses_in(request)
        self._own_inodes.add(os.stat(_socket_of(request)).st_ino)
        if _family_of(address) == socket.AF_UNIX and _has_a_path(address):
            location = self._locate(request, address, is_new=True)
            self._own_locations.update([location] * (not os.path.lexists(location)))
        return None

    def _reach(self, request: Request) -> int | None:
        return next(filter(None, (self._judge(request, address) for address in _addresses_in(request))), None)

    def _judge(self, request: Request, address: bytes) -> int | None:
        family = _family_of(address)
        if family == socket.AF_UNIX:
            return self._judge_unix(request, address)
        if family not in (socket.AF_INET, socket.AF_INET6):
            return None
        host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        host = getattr(host, "ipv4_mapped", None) or host
        port = int.from_bytes(address[2:4], "big")
        peer = NAME_SERVICE if port == _DNS_PORT else f"{host} port {port}"
        if not _is_local(host):
            return self._refuse(peer, errno.ENETUNREACH)
        if self._view.has_own_network:
            return None
        listeners = _listeners_on(port, os.getxattr(_socket_of(request), "system.sockprotoname"))
        if not listeners:
            return errno.ECONNREFUSED
        return None if listeners <= self._own_inodes else self._refuse(peer, errno.ECONNREFUSED)

    def _refuse(self, peer: str, error: int) -> int:
        self.refused[peer] = None
        return error

    def _judge_unix(self, request: Request, address: bytes) -> int | None:
        if not _has_a_path(address):
            name = address[2:].replace(b"\0", b"@")
            if self._view.has_own_network or _sockets_named(name) & self._own_inodes:
                return None
            return self._refuse(os.fsdecode(name), errno.ECONNREFUSED) if _sockets_named(name) else errno.ECONNREFUSED
        location = self._locate(request, address, is_new=False)
        if location in self._own_locations:
            return None
        if not os.path.exists(location):
            return errno.ENOENT
        is_for_names = any(part in location for part in _OF_NAME_SERVICES)
        path = self._view.real_path(location) or location
        return self._refuse(NAME_SERVICE if is_for_names else path, errno.ECONNREFUSED)

    def _locate(self, request: Request, address: bytes, *, is_new: bool) -> str:
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        return self._view.locate(request.thread, linux.AT_FDCWD, path, follows=not is_new, changes=is_new)


def _has_a_path(address: bytes) -> bool:
    """A Unix socket without a path has an abstract name."""
    return address[2:3] not in (b"", b"\0")


def _socket_of(request: Request) -> str:
    return f"/proc/{request.thread}/fd/{request.integer(0)}"


def _addresses_in(request: Request) -> list[bytes]:
    if request.call in ("bind", "connect", "sendto"):
        at = 4 if request.call == "sendto" else 1
        places = [(request.arguments[at], request.integer(at + 1))]
    else:
        count = request.integer(2) if request.call == "sendmmsg" else 1
        headers = request.read(request.arguments[1], count * _MMSGHDR_BYTES)
        places = [struct.unpack_from("PI", headers, index * _MMSGHDR_BYTES) for index in range(count)]
    return [request.read(address, min(size, _LONGEST_ADDRESS)) if address else b"" for address, size in places]


def _family_of(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _is_local(host: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if host.is_loopback or host.is_unspecified:
        return True
    try:
        with socket.socket(socket.AF_INET if host.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(host), 0))
    except OSError:
        return False
    return not host.is_multicast


def _sockets_named(name: bytes) -> set[int]:
    """Returns the sockets' inodes."""
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    return {int(row[6]) for row in rows if row[7:] == [name]}


def _listeners_on(port: int, protocol: bytes) -> set[int]:
    """Returns the sockets' inodes."""
    name = protocol[:3].lower().decode()
    tables = (
        filter(Path.exists, (Path(f"/proc/net/{name}"), Path(f"/proc/net/{name}6"))) if name in ("tcp", "udp") else ()
    )
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return {int(row[9]) for row in rows if row[1].endswith(f":{port:04X}") and (name == "udp" or row[3] == _LISTENING)}
