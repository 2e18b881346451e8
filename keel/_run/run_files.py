"""Files that the processes of a run share. They have no name, and are reached through the first process's /proc."""

import os

NOTES = "_KEEL_NOTES"

_at_start = dict(os.environ)  # The program may clear its environment.


def create(variable: str) -> None:
    """Creates a shared file, owned by this process or by the program that it is about to become."""
    import ctypes  # It loads slowly, and most processes of a run make no file.

    name = f"keel-{os.urandom(8).hex()}"
    # A Python that was built for an old glibc, as conda's is, has no os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), f"memfd:{name}")
    os.environ[variable] = _at_start[variable] = f"/proc/{os.getpid()}/fd/{descriptor} {name}"


def adopt(variables: dict[str, str]) -> None:
    """Takes the files' addresses, in a process that started without those variables."""
    _at_start.update(variables | _at_start)


def own_descriptors() -> list[int]:
    """Returns the descriptors of the shared files that this process has created or inherited."""
    return list(_descriptors().values())


def reach_through(holder: int) -> None:
    """Has those files reached through a process that has the same descriptors, and not through their maker."""
    for variable, descriptor in _descriptors().items():
        os.environ[variable] = _at_start[variable] = f"/proc/{holder}/fd/{descriptor} {_at_start[variable].split()[1]}"


def _descriptors() -> dict[str, int]:
    found = {}
    for variable, value in _at_start.items():
        path, _, name = value.partition(" ")
        if variable.startswith("_KEEL_") and _leads_to(f"/proc/self/fd/{os.path.basename(path)}", name):
            found[variable] = int(os.path.basename(path))
    return found


def rename(variable: str, new: str) -> None:
    os.environ[new] = _at_start[new] = _at_start.pop(variable)


def exists(variable: str) -> bool:
    return path_of(variable) is not None


def is_own(variable: str) -> bool:
    """Whether this process made it, and the program has not closed it."""
    return (path_of(variable) or "").startswith(f"/proc/{os.getpid()}/")


def append(variable: str, data: bytes) -> None:
    """Does nothing if the first process has gone."""
    if path := path_of(variable):
        with open(path, "ab", buffering=0) as file:
            file.write(data)


def take(variable: str) -> bytes:
    """Gives the file's content to its creator, once: an exit handler that calls os._exit() reruns the handlers."""
    if not is_own(variable):
        return b""
    with open(_at_start.pop(variable).partition(" ")[0], "rb") as file:
        return file.read()


def path_of(variable: str) -> str | None:
    path, _, name = _at_start.get(variable, "").partition(" ")
    return path if _leads_to(path, name) else None


def _leads_to(path: str, name: str) -> bool:
    try:
        return bool(name) and os.readlink(path).startswith(f"/memfd:{name}")
    except OSError:
        return False
