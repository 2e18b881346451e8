"""A dry run downloads no weights: a safetensors file from the Hub gets its header, and holes in place of the rest."""

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from keel._patching import patch
from keel._run import notes

WRITABLE = "_KEEL_WRITABLE"  # It lists the folders in which a dry run's writes are real.
LENGTH_BYTES = 8  # A safetensors file starts with its header's length.

# Small tensors of integers are no weights. They hold positions, or a quantized layer's settings.
_MOST_INTEGER_BYTES = 64 << 10
_MOST_HEADER_BYTES = 100_000_000  # This is the format's own limit.
_CONNECTIONS = 8
_SECONDS = 60
# An empty file with this ending marks a file of holes in the cache, for every process of the run.
_MARK = ".holes"


def write_header(file: BinaryIO, header: dict[str, Any]) -> int:
    """Returns where the tensors' bytes start."""
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    return file.write(len(text).to_bytes(LENGTH_BYTES, "little") + text)


def _is_kept(path: Path) -> bool:
    """Whether a write there outlives the run. A folder is known by its inode, since links may lead to it."""
    if WRITABLE not in os.environ:
        return True
    kept = {os.stat(folder)[1:3] for folder in json.loads(os.environ[WRITABLE]) if os.path.exists(folder)}
    folder = str(next(each for each in path.absolute().parents if each.exists()))
    while os.stat(folder)[1:3] not in kept:
        if os.path.samefile(folder, parent := os.path.join(folder, os.pardir)):
            return False
        folder = parent
    return True


def _open(url: str, headers: dict[str, str], begin: int, end: int) -> Any:
    import urllib.request

    request = urllib.request.Request(url, headers={"Range": f"bytes={begin}-{end - 1}"})
    for name, value in headers.items():
        request.add_unredirected_header(name, value)  # The token is not for the host that stores the file.
    return urllib.request.urlopen(request, timeout=_SECONDS)


def _fetch_outline(file: BinaryIO, url: str, headers: dict[str, str]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with _open(url, headers, 0, LENGTH_BYTES) as response:
        start = LENGTH_BYTES + int.from_bytes(response.read(LENGTH_BYTES), "little")
    if start > _MOST_HEADER_BYTES:
        raise OSError(f"{url} is not a safetensors file")
    with _open(url, headers, 0, start) as response:
        file.write(head := response.read(start))
    tensors = [each for name, each in json.loads(head[LENGTH_BYTES:]).items() if name != "__metadata__"]
    file.truncate(start + max((each["data_offsets"][1] for each in tensors), default=0))
    file.flush()

    def fetch(tensor: dict[str, Any]) -> None:
        begin, end = (start + offset for offset in tensor["data_offsets"])
        if tensor["dtype"][0] in "IU" and 0 < end - begin <= _MOST_INTEGER_BYTES:
            with _open(url, headers, begin, end) as response:
                if response.status == 206:  # Otherwise the server has ignored the range.
                    os.pwrite(file.fileno(), response.read(), begin)

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(fetch, tensors))


def _making_holes(download: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(download)
    def outline(*, destination_path: Path, url_to_download: str, filename: str, **given: Any) -> None:
        is_data = "/datasets/" in url_to_download or "/datasets--" in str(destination_path)
        if not filename.endswith(".safetensors") or is_data or _is_kept(destination_path):
            download(destination_path=destination_path, url_to_download=url_to_download, filename=filename, **given)
        elif given["force_download"] or not destination_path.exists():
            partial = destination_path.with_name(f"{destination_path.name}.{os.getpid()}.incomplete")
            with partial.open("wb") as file:
                _fetch_outline(file, url_to_download, given["headers"])
            if destination_path.parent.name == "blobs":
                destination_path.with_suffix(_MARK).touch()
            partial.replace(destination_path)
            notes.leave("stand_in", name="zeros for weights that were not downloaded")

    return outline


def _not_copying_holes(download: Callable[..., Any]) -> Callable[..., Any]:
    """A file that is in the cache would be copied from there."""

    @functools.wraps(download)
    def fresh(**given: Any) -> Any:
        has_holes = any(Path(given["cache_dir"]).glob(f"*/blobs/*{_MARK}"))
        given["force_download"] |= has_holes and _is_kept(Path(given["local_dir"], given["filename"]))
        return download(**given)

    return fresh


def _patch_downloads(module: ModuleType) -> None:
    patch.wrap(module, "_download_to_tmp_and_move", _making_holes)
    patch.wrap(module, "_hf_hub_download_to_local_dir", _not_copying_holes)


def install() -> None:
    patch.on_import("huggingface_hub.file_download", _patch_downloads)
