"""Opens a memory snapshot, which may come from anyone."""

import bz2
import contextlib
import gzip
import io
import lzma
import pickle
import resource
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NoReturn

from keel._sizes import format_bytes

LARGEST_FILE = 1 << 30  # After decompression.
_PIECE = 1 << 20

_HOW_TO_SAVE = "Save one with torch.cuda.memory._dump_snapshot()."

_CONTAINERS = (
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (0, b"\x04\x22\x4d\x18", "compressed with lz4"),
    (0, b"7z\xbc\xaf", "a 7z archive"),
    (0, b"PK\x03\x04", "a compressed zip archive"),
    (257, b"ustar", "a tar archive"),
)


class SnapshotError(ValueError):
    """The file cannot be analysed. The message says why."""


class _DataUnpickler(pickle.Unpickler):
    """Builds only dictionaries, lists, strings, numbers and the like, so a file can run no code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise SnapshotError(
            f"it refers to the class or function {f'{module}.{name}'[:100]!r}, and a memory snapshot has none. "
            f"It may be a checkpoint or another pickle; nothing in it was run. {_HOW_TO_SAVE}"
        )


def load(path: Path) -> Any:
    data = _read(path)
    if not data:
        raise SnapshotError("the file is empty")
    for offset, magic, kind in _CONTAINERS:
        if data.startswith(magic, offset):
            raise SnapshotError(f"it is {kind}. Unpack it first.")
    if data.lstrip()[:1] in (b"{", b"[", b"<") or data[8:10] == b'{"':
        raise SnapshotError(f"it is JSON, HTML or safetensors, and a memory snapshot is a pickle. {_HOW_TO_SAVE}")
    try:
        with _memory_limit(64 * len(data) + (1 << 30)):
            return _DataUnpickler(io.BytesIO(data)).load()
    except (SnapshotError, MemoryError):
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if isinstance(error, EOFError) or "truncated" in str(error):
            raise SnapshotError("the file is cut off: it ends in the middle of its data") from None
        raise SnapshotError(f"it is damaged, or not a pickle ({type(error).__name__}). {_HOW_TO_SAVE}") from None


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [each for each in archive.infolist() if not each.is_dir() and not each.filename.startswith("__MACOSX/")]
    if any(each.filename.endswith("/data.pkl") for each in members):
        raise SnapshotError(f"it is a checkpoint from torch.save(). {_HOW_TO_SAVE}")
    if len(members) != 1:
        raise SnapshotError(f"it is a zip archive of {len(members)} files. Extract the snapshot from it.")
    return archive.open(members[0])


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
}


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        opener = next((each for magic, each in _OPENERS.items() if file.peek(8).startswith(magic)), None)
        try:
            data = _read_at_most(opener(file) if opener else file, LARGEST_FILE + 1)
        except EOFError:
            raise SnapshotError("the file is cut off: it ends in the middle of its compressed data") from None
        except (OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise SnapshotError(f"its compressed data is damaged, cut off or encrypted ({error})") from None
    if len(data) > LARGEST_FILE:
        raise SnapshotError(
            f"it is larger than the limit of {format_bytes(LARGEST_FILE)}. Record less, with a lower max_entries."
        )
    return data


def _read_at_most(file: IO[bytes], limit: int) -> bytes:
    """One read() would allocate the whole limit first, which `ulimit -v` may forbid."""
    data = io.BytesIO()
    while piece := file.read(min(_PIECE, limit - data.tell())):
        data.write(piece)
    return data.getvalue()


@contextlib.contextmanager
def _memory_limit(extra: int) -> Iterator[None]:
    """A few bytes of pickle can ask for gigabytes. This refuses them, and leaves a lower limit's error as it is."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    wanted = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + extra
    if soft != resource.RLIM_INFINITY and soft <= wanted:
        yield
        return
    resource.setrlimit(resource.RLIMIT_AS, (wanted, hard))
    try:
        yield
    except MemoryError:
        raise SnapshotError(f"it is damaged, or not a pickle (MemoryError). {_HOW_TO_SAVE}") from None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
