"""The allocator's settings: those that are worth trying, and those that a snapshot was made with."""

from typing import Any

from keel._cli import _native

CUDA_DEFAULT = "policy:cuda"
CUDA_CONFS = (
    CUDA_DEFAULT,
    "policy:cuda,expandable_segments:True",
    "policy:cuda,max_split_size_mb:128",
    "policy:cuda,max_split_size_mb:512",
    "policy:cuda,roundup_power2_divisions:4",
)
ASCEND_CONFS = ("policy:ascend", "policy:ascend,expandable_segments:True")
DEFAULT_CONFS = (*CUDA_CONFS, *ASCEND_CONFS, "policy:compact")

# These place blocks too, and a snapshot has them only in the variable's text.
_ONLY_IN_TEXT = ("large_segment_size_mb:", "max_non_split_rounding_mb:")


def conf_of(recorded: Any) -> str:
    """Formats a snapshot's ``allocator_settings``. Raises ValueError if the allocator would refuse them."""
    parts = [f"policy:{recorded.get('policy', 'cuda')}"]
    text = recorded.get("PYTORCH_CUDA_ALLOC_CONF") or ""
    if recorded.get("expandable_segments"):
        parts.append("expandable_segments:True")
    if 0 < (split := recorded.get("max_split_size", -1)) < 1 << 50:
        parts.append(f"max_split_size_mb:{split >> 20}")
    divisions = {int(size): count for size, count in recorded.get("roundup_power2_divisions", {}).items()}
    if len(counts := set(divisions.values())) == 1 and any(counts):
        parts.append(f"roundup_power2_divisions:{counts.pop()}")
    elif any(counts):
        parts.append(
            f"roundup_power2_divisions:[{','.join(f'{size}:{divisions[size]}' for size in sorted(divisions))}]"
        )
    parts += [part for part in text.replace(" ", "").split(",") if part.startswith(_ONLY_IN_TEXT)]
    conf = ",".join(parts)
    try:
        _native.check(conf)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    return conf


def as_variable(conf: str) -> str:
    setting = ",".join(part for part in conf.replace(" ", "").split(",") if part and not part.startswith("policy:"))
    variable = "PYTORCH_NPU_ALLOC_CONF" if "policy:ascend" in conf else "PYTORCH_CUDA_ALLOC_CONF"
    return f"{variable}={setting}" if setting else f"{variable} unset"
