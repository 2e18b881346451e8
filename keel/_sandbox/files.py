"""Operations on paths and files that both views need."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable

# A view copies a file up to this size at once, where it cannot show the real one in a way that can be written.
SMALL_FILE = 256 << 10


def is_under(path: str, folder: str) -> bool:
    """A folder is under itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_under_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_under(path, folder) for folder in folders)


def way_down(folder: str, path: str) -> list[str]:
    """The paths below ``folder``, down to ``path``. Empty unless that is under it."""
    way = []
    while path != folder and is_under(path, folder):
        way.append(path)
        path = os.path.dirname(path)
    return way[::-1]


def paths_in(folder: str, known: Iterable[str]) -> list[str]:
    """A folder that may be entered but not listed, as /home often is, gives the entries on the way to ``known``."""
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return list(filter(os.path.lexists, {first for path in known for first in way_down(folder, path)[:1]}))


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def copy_file(source: str, target: str, *, with_content: bool = True) -> None:
    """Holes stay holes, since a dry run's checkpoints are mostly that."""
    status = os.stat(source)
    with open(target, "xb", buffering=0) as to:
        if with_content:
            with open(source, "rb", buffering=0) as original:
                _copy_data(original.fileno(), to.fileno())
            to.truncate(status.st_size)
    os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IWUSR * os.access(source, os.W_OK))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy_data(source: int, target: int) -> None:
    position = 0
    while True:
        try:
            position = os.lseek(source, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        length = os.lseek(source, position, os.SEEK_HOLE) - position
        os.lseek(target, position, os.SEEK_SET)
        position += os.sendfile(target, source, position, length) or length


def replace_with_copy(path: str, source: str, *, with_content: bool = True) -> None:
    """Others see either the old file or the whole copy."""
    copy = os.path.join(os.path.dirname(path), f".keel-{os.urandom(8).hex()}")
    try:
        copy_file(source, copy, with_content=with_content)
        os.rename(copy, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)


def rename(source: str, target: str, is_real: Callable[[str], bool]) -> None:
    """Renames even where only the sandbox forbids it: across mounts, an overlay's folder, or another user's file.

    A real file is copied to a place that will be thrown away, since moving it there would destroy it.
    """
    stays = is_real(source) and not is_real(target)
    if not stays and _try_to_rename(source, target):
        return
    remove = os.unlink
    if is_real_folder(source):
        remove = os.rmdir
        if os.path.lexists(target):
            os.rmdir(target)
        os.mkdir(target)
        for name in os.listdir(source):
            rename(os.path.join(source, name), os.path.join(target, name), is_real)
        shutil.copymode(source, target)
    elif os.path.islink(source):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(target)
        os.symlink(os.readlink(source), target)
    elif os.path.isfile(source):
        replace_with_copy(target, source)
    else:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), source)
    if not stays:
        remove(source)


def _try_to_rename(source: str, target: str) -> bool:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EOVERFLOW):
            raise
        return False
    return True
