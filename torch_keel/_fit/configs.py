"""Lets a dry run call ``from_pretrained`` on a local folder that has a model's config and no weights."""

import copy
import functools
import itertools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from keel import Unsupported
from keel._patching import patch
from keel._run import notes, weights

_WEIGHTS = ("*.safetensors", "*.gguf", "*.distcp", "*.pth", "*.pt", "*model*.bin")
_MOST_POINTER_BYTES = 200  # A clone that skips large files has such a pointer in the place of each.
_TYPES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}

_files: list[Any] = []  # A model may map its file for as long as the process lives.


def _lacks_weights(folder: Any, subfolder: str | None = None) -> bool:
    path = Path(folder, subfolder or "") if folder is not None else None
    if path is None or not path.is_dir():
        return False
    files = itertools.chain.from_iterable(map(path.glob, _WEIGHTS))
    return not any(file.exists() and file.stat().st_size > _MOST_POINTER_BYTES for file in files)


def _note(folder: Any) -> None:
    notes.leave("stand_in", name=f"made-up weights for {folder}, which has none")


def _file_of_holes(loader: dict[str, Any], build: Callable[[], torch.nn.Module], dtype: torch.dtype | None) -> str:
    """``loader`` has the variables of from_pretrained(), which alone knows the class and its final config."""
    if getattr(loader["hf_quantizer"], "pre_quantized", False):
        raise Unsupported(
            f"{loader['pretrained_model_name_or_path']} has the config of a quantized model, whose tensors Keel cannot "
            "tell from that alone. Name its repository on the Hub, and a dry run fetches only the headers."
        )
    with torch.device("meta"):
        tensors = build().state_dict(keep_vars=True)
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    size = 0
    # Of tied weights a checkpoint has the first. The widest types come first, so that all are aligned.
    distinct = {id(tensor): (name, tensor) for name, tensor in reversed(tensors.items())}.values()
    stored = [(name, it.shape, dtype if dtype and it.is_floating_point() else it.dtype) for name, it in distinct]
    for name, shape, kind in sorted(stored, key=lambda each: -each[2].itemsize):
        offsets = [size, size := size + shape.numel() * kind.itemsize]
        header[name] = {"dtype": _TYPES[kind], "shape": list(shape), "data_offsets": offsets}
    file = tempfile.NamedTemporaryFile(suffix=".safetensors")  # noqa: SIM115
    _files.append(file)
    file.truncate(weights.write_header(file, header) + size)  # type: ignore[arg-type]
    file.flush()
    _note(loader["pretrained_model_name_or_path"])
    return file.name


def _resolving_for_transformers(resolve: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(resolve)
    def resolved(*args: Any, **kwargs: Any) -> Any:
        loader = sys._getframe(1).f_locals
        if not _lacks_weights(loader.get("pretrained_model_name_or_path"), loader.get("subfolder")):
            return resolve(*args, **kwargs)
        config = copy.deepcopy(loader["config"])
        config._attn_implementation = "eager"
        dtype = getattr(config, "dtype", None) or vars(config).get("torch_dtype")
        build = functools.partial(loader["cls"], config, *loader["model_args"], **loader["model_kwargs"])
        return [_file_of_holes(loader, build, dtype if isinstance(dtype, torch.dtype) else None)], None

    return resolved


def _patch_transformers(module: ModuleType) -> None:
    if hasattr(module, "_get_resolved_checkpoint_files"):  # Releases before 4.50 need a folder's weights.
        patch.wrap(module, "_get_resolved_checkpoint_files", _resolving_for_transformers)


def _resolving_for_diffusers(resolve: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(resolve)
    def resolved(folder: Any, **kwargs: Any) -> Any:
        if not _lacks_weights(folder, kwargs.get("subfolder")):
            return resolve(folder, **kwargs)
        loader = sys._getframe(1).f_locals
        build = functools.partial(loader["cls"].from_config, copy.deepcopy(loader["config"]), **loader["unused_kwargs"])
        return _file_of_holes(loader, build, loader["torch_dtype"])

    return resolved


def _passing_over_the_index(fetch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fetch)
    def fetched(**given: Any) -> Any:
        return None if _lacks_weights(given["pretrained_model_name_or_path"], given["subfolder"]) else fetch(**given)

    return fetched


def _patch_diffusers(module: ModuleType) -> None:
    patch.wrap(module, "_get_model_file", _resolving_for_diffusers)
    patch.wrap(module, "_fetch_index_file", _passing_over_the_index)


def _keeping_timms_own(builder: ModuleType, load: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(load)
    def loaded(model: Any, pretrained_cfg: Any = None, *args: Any, **kwargs: Any) -> None:
        config = pretrained_cfg or getattr(model, "pretrained_cfg", None)
        kind, place = builder._resolve_pretrained_source(config) if config else ("", "")
        if kind == "local-dir" and _lacks_weights(place):
            _note(place)
        else:
            load(model, pretrained_cfg, *args, **kwargs)

    return loaded


def install() -> None:
    patch.on_import("transformers.modeling_utils", _patch_transformers)
    patch.on_import("diffusers.models.modeling_utils", _patch_diffusers)
    patch.on_import(
        "timm.models._builder", lambda it: patch.wrap(it, "load_pretrained", functools.partial(_keeping_timms_own, it))
    )
