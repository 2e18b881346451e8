"""A dry run's checkpoints take neither disk nor memory: large unknown values are saved as holes, and loads map."""

import functools
import io
import json
import mmap
import os
import zipfile
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from keel._patching import patch
from keel._run.weights import LENGTH_BYTES, write_header
from torch_keel import _C

_MAP_NORESERVE = 0x4000
# A stream that is not a file cannot have holes. It gets an empty record with this ending, which only a dry run loads.
_OMITTED = ".omitted-by-a-dry-run"


def _is_a_hole(tensor: torch.Tensor) -> bool:
    return _C.note_host_read(tensor, False) and tensor.nbytes > _C.SMALL_BYTES


class _Archive:
    """Stands for the writer that ``torch.save`` gives its storages to."""

    def __init__(self, writer: Any, *, is_a_file: bool) -> None:
        self._writer, self._is_a_file = writer, is_a_file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)

    def write_record(self, name: str, data: Any, size: int) -> None:
        is_a_storage = isinstance(data, torch.UntypedStorage)
        if not (is_a_storage and _is_a_hole(torch.empty(0, dtype=torch.uint8, device="cpu").set_(data))):
            self._writer.write_record(name, data, size)
        elif self._is_a_file:
            self._writer.write_record_metadata(name, size)
        else:
            self._writer.write_record(name + _OMITTED, "", 0)


def _open_archive(opener: Any) -> _Archive:
    stream = getattr(opener, "buffer", None)
    is_a_file = stream is None or (isinstance(stream, io.BufferedWriter | io.BufferedRandom) and stream.seekable())
    return _Archive(opener.file_like, is_a_file=is_a_file and "a" not in getattr(stream, "mode", ""))


def _restoring(read: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def restored(reader: Any, name: str, size: int, kind: Any) -> torch.Tensor:
        if not reader.has_record(name + _OMITTED):
            return read(reader, name, size, kind)
        unknown = torch.empty(size, dtype=torch.uint8, device="cpu")
        _C.forget(unknown)
        return unknown

    return restored


def _mapping(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def mapped(f: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(f, str | os.PathLike) and os.path.isfile(f) and zipfile.is_zipfile(f):
            with zipfile.ZipFile(f) as archive:
                names = archive.namelist()
            if any(name.endswith(_OMITTED) for name in names):
                kwargs["mmap"] = False
            elif kwargs.get("mmap") is None and not any(name.endswith("/constants.pkl") for name in names):
                kwargs["mmap"] = True
        return load(f, *args, **kwargs)

    return mapped


def _overcommitting(map_file: Callable[..., torch.UntypedStorage]) -> Any:
    """Linux refuses a private mapping that is larger than the machine's memory, unless it is asked to reserve none."""

    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> torch.UntypedStorage:
        if shared or nbytes <= _C.SMALL_BYTES or not os.path.isfile(filename) or os.path.getsize(filename) < nbytes:
            return map_file(filename, shared, nbytes)
        with open(filename, "rb") as file:
            pages = mmap.mmap(file.fileno(), nbytes, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        return torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()

    return staticmethod(from_file)


def _saving_holes(safetensors: ModuleType, save_file: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save_file)
    def with_holes(tensors: dict[str, torch.Tensor], filename: Any, metadata: Any = None, **options: Any) -> None:
        plain = {
            name: it for name, it in tensors.items() if isinstance(it, torch.Tensor) and it.layout is torch.strided
        }
        holes = {name: it for name, it in plain.items() if _is_a_hole(it) and it.is_contiguous()}
        if not holes:
            save_file(tensors, filename, metadata, **options)
            return
        # The library checks and lays out one element of each, which is then stretched.
        firsts = {name: tensor.detach().view(-1)[:1] for name, tensor in holes.items()}
        with open(filename, "wb") as file:
            _write_stretched(file, safetensors.save(tensors | firsts, metadata), holes)

    return with_holes


def _write_stretched(file: io.BufferedWriter, content: bytes, holes: dict[str, torch.Tensor]) -> None:
    start = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES], "little")
    header = json.loads(content[LENGTH_BYTES:start])
    names = sorted(header.keys() - {"__metadata__"}, key=lambda name: header[name]["data_offsets"])
    pieces, position = [], 0
    for name in names:
        begin, end = header[name]["data_offsets"]
        if name in holes:
            header[name]["shape"], size = list(holes[name].shape), holes[name].nbytes
        else:
            pieces.append((position, memoryview(content)[start + begin : start + end]))
            size = end - begin
        header[name]["data_offsets"] = [position, position := position + size]
    start = write_header(file, header)
    for offset, piece in pieces:
        file.seek(start + offset)
        file.write(piece)
    file.truncate(start + position)


def install() -> None:
    serialization = torch.serialization
    for opener in (serialization._open_zipfile_writer_file, serialization._open_zipfile_writer_buffer):
        patch.replace(opener, __enter__=_open_archive)
    patch.wrap(torch._C.PyTorchFileReader, "get_storage_from_record", _restoring)
    patch.wrap(torch.UntypedStorage, "from_file", _overcommitting)
    patch.wrap(torch, "load", _mapping)
    patch.replace(serialization, load=torch.load)
    patch.on_import("safetensors.torch", lambda it: patch.wrap(it, "save_file", functools.partial(_saving_holes, it)))
