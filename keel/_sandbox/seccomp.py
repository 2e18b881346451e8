"""Stops chosen system calls of a process and all that it starts, until another process has answered them."""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keel._sandbox import linux

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16

ALLOW, ASK = 0x7FFF0000, 0x7FC00000

_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_CONTINUE = 1
_REQUEST = struct.Struct("QIIiIQ6q")
_RESPONSE = struct.Struct("QqiI")

# Calls from this number up are newer than the rules, and some change files. Programs expect kernels that lack them.
_FIRST_UNKNOWN_CALL = 452
_PATH_MAX = 4096
_NAMES = {number: name for name, number in linux.NUMBERS.items()}


def fail_with(error: int) -> int:
    return 0x50000 | error


class Condition(NamedTuple):
    """It holds if ``argument & mask == value``, or with ``negated`` if that is false."""

    argument: int
    value: int
    mask: int = 0xFFFFFFFF
    negated: bool = False


def has_any(argument: int, bits: int = 0xFFFFFFFF) -> Condition:
    return Condition(argument, 0, bits, negated=True)


class Rule(NamedTuple):
    call: str
    action: int = ASK
    condition: Condition | None = None


def install(rules: Iterable[Rule]) -> int:
    """The first rule that matches a call decides. Returns the descriptor at which the calls arrive."""
    unknown = (_RETURN, 0, 0, fail_with(errno.ENOSYS))
    code = [(_LOAD, 0, 0, _ARCH_AT), (_IF_EQUAL, 1, 0, linux.AUDIT_ARCH), unknown]
    code += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN_CALL), unknown]
    for rule in rules:
        if rule.call in linux.NUMBERS:
            body = [*_test_of(rule.condition), (_RETURN, 0, 0, rule.action)]
            code += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(body), linux.NUMBERS[rule.call]), *body]
    code.append((_RETURN, 0, 0, ALLOW))
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    program = struct.pack("HP", len(code), ctypes.addressof(instructions))
    flags = _SPEC_ALLOW | _NEW_LISTENER
    try:
        return linux.call("seccomp", _SET_MODE_FILTER, flags | _WAIT_KILLABLE_RECV, program)
    except OSError:  # Before Linux 5.19 a signal may interrupt a call that is being answered.
        return linux.call("seccomp", _SET_MODE_FILTER, flags, program)


def _test_of(condition: Condition | None) -> list[tuple[int, int, int, int]]:
    if condition is None:
        return []
    load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * condition.argument)
    jump = (_IF_EQUAL, condition.negated, not condition.negated, condition.value)
    return [load, (_AND, 0, 0, condition.mask), jump]


class Request(NamedTuple):
    """A call that waits for its answer."""

    id: int
    thread: int
    call: str
    arguments: list[int]

    def integer(self, index: int) -> int:
        """An argument of type ``int``, whose register's upper half may hold anything."""
        return ctypes.c_int(self.arguments[index]).value

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def path(self, index: int) -> str:
        address = self.arguments[index]
        return os.fsdecode(self.read(address, _PATH_MAX).partition(b"\0")[0]) if address else ""


def requests(listener: int) -> Iterator[Request]:
    """It ends when no process is left under the filter."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & select.POLLIN:
        data = bytearray(_REQUEST.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, data)
        except (FileNotFoundError, InterruptedError):  # A signal has ended the caller's wait.
            continue
        identity, thread, _, number, _, _, *arguments = _REQUEST.unpack(data)
        yield Request(identity, thread, _NAMES[number], arguments)


def answer(listener: int, request: Request, error: int | None) -> None:
    """None lets the kernel make the call. Zero says that it has been made."""
    with contextlib.suppress(FileNotFoundError):  # The caller has died.
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request.id, 0, -(error or 0), _CONTINUE * (error is None)))
