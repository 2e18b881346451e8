"""Brings a run's settings to a child that has lost them, as after ``env -i``, ``python -I`` or a new PYTHONPATH.

The settings are in one of the run's files. Its address travels in the limit on file locks, which every child inherits
and which Linux has not enforced since 2.4. torch_keel.pth looks at that limit when Python starts.
"""

import contextlib
import os
import resource
from collections.abc import Iterable

from keel._run import run_files

VARIABLE = "_KEEL_SETTINGS"

_RLIMIT_LOCKS = 10
_MARK = 5335 * 10**14  # torch_keel.pth has its digits too. The process and the descriptor follow, with 7 each.
_FIELD = 10**7


def publish(also: Iterable[str] = ()) -> None:
    """Writes Keel's current variables, and those in ``also``, to the run's file of settings."""
    if not (path := run_files.path_of(VARIABLE)):
        return
    names = {*also, *(name for name in os.environ if name.startswith(("KEEL_", "_KEEL_")))}
    with open(path, "wb") as file:
        file.write(os.fsencode("\0".join(f"{name}={os.environ[name]}" for name in names)))
    _, _, process, _, descriptor = path.split("/")
    with contextlib.suppress(ValueError):  # The hard limit is lower. The watch for lost processes remains.
        hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
        resource.setrlimit(_RLIMIT_LOCKS, (_MARK + int(process) * _FIELD + int(descriptor), hard))


def recover() -> bool:
    """Whether this process is part of a run. If it has lost the run's variables, it gets them back."""
    if run_files.exists(VARIABLE):
        return True
    process, descriptor = divmod(resource.getrlimit(_RLIMIT_LOCKS)[0] - _MARK, _FIELD)
    path = f"/proc/{process}/fd/{descriptor}"
    try:
        if not os.readlink(path).startswith("/memfd:keel-"):
            return False
        with open(path, "rb") as file:
            settings = dict(entry.partition("=")[::2] for entry in os.fsdecode(file.read()).split("\0"))
    except OSError:  # The run is over.
        return False
    if VARIABLE not in settings:
        return False
    os.environ.update(settings | dict(os.environ))
    run_files.adopt(settings)
    return True
