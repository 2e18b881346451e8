"""What op-plugin and CANN's operators call, as far as it bears on a tensor's type and dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fidelity.ascend.interpreter import NOT_BUILT_IN, Instance, Interpreter, Positive, Thrown, agreed
from fidelity.ascend.sources import Library

# These map PyTorch's names to CANN's.
TYPES = {
    "Float": "DT_FLOAT", "Half": "DT_FLOAT16", "BFloat16": "DT_BF16", "Double": "DT_DOUBLE", "Char": "DT_INT8",
    "Byte": "DT_UINT8", "Short": "DT_INT16", "Int": "DT_INT32", "Long": "DT_INT64", "Bool": "DT_BOOL",
    "ComplexHalf": "DT_COMPLEX32", "ComplexFloat": "DT_COMPLEX64", "ComplexDouble": "DT_COMPLEX128",
}  # fmt: skip
_ALIASES = {"Float32": "Float", "Float16": "Half", "Float64": "Double", "Int32": "Int", "Int64": "Long"}
_FLOATING = ("DT_FLOAT", "DT_FLOAT16", "DT_BF16", "DT_DOUBLE")
# This is the order of CANN's SocVersion.
_SOCS = [
    "ASCEND910",
    "ASCEND910B",
    "ASCEND910_93",
    "ASCEND950",
    "ASCEND910E",
    "ASCEND310",
    "ASCEND310P",
    "ASCEND310B",
    "ASCEND310C",
    "ASCEND610LITE",
]
_TORCH_SOCS = {
    "Ascend910PremiumA": 100, "Ascend910A": 102, "Ascend910B": 104, "Ascend310P1": 200, "Ascend910B1": 220,
    "Ascend910B4": 224, "Ascend310B1": 240, "Ascend310B4": 243, "Ascend910_9391": 250, "Ascend950": 260,
}  # fmt: skip
_FAILURE = 161002
_ON_NPU = Instance("Device")
_VIEWS = ["view", "reshape", "expand", "expand_as", "squeeze", "unsqueeze", "transpose", "permute", "t", "flatten"]


@dataclass(frozen=True)
class Chip:
    architecture: str
    soc: str
    torch_soc: int


CHIPS = {
    "910B": Chip("DAV_2201", "ASCEND910B", 223),
    "910_93": Chip("DAV_2201", "ASCEND910_93", 253),
    "310P": Chip("DAV_2002", "ASCEND310P", 202),
}


@dataclass(frozen=True)
class Tensor:
    """It is on the NPU, and has a dimension. No tensor of the call is empty."""

    type: str | None = None
    dimensions: int | None = None


@dataclass(frozen=True)
class _Shape:
    dimensions: int | None


def _type_is(name: str, arguments: Sequence[Any]) -> Any:
    kind = arguments[0]
    if not isinstance(kind, str):
        return None
    if "ntegral" in name and kind == "DT_BOOL":
        return arguments[1] if len(arguments) > 1 else None
    return kind in _FLOATING if "loating" in name else ("COMPLEX" if "omplex" in name else "INT") in kind


def _contains(types: Any, kind: Any) -> bool | None:
    return kind in types if isinstance(types, tuple) and kind is not None else None


class Cann(Interpreter):
    def __init__(self, library: Library, chip: Chip) -> None:
        super().__init__(library)
        self.chip = chip

    def refuses(self, function: str, arguments: Sequence[Any]) -> bool:
        functions = self.library.find(f"{function}GetWorkspaceSize", len(arguments) + 2)
        return bool(self.call_any(functions, arguments) == _FAILURE)

    def constant(self, name: str) -> Any:
        name = name.rpartition("::")[2]
        if name.startswith(("DT_", "DAV_")):
            return name
        if name.startswith("ACLNN_"):
            return _FAILURE if name.startswith("ACLNN_ERR") else 0
        return _SOCS.index(name) if name in _SOCS else None

    def requirement(self, name: str, arguments: Sequence[Any]) -> Any:
        first, second = (*arguments, None)[:2]
        tensor = first if isinstance(first, Tensor) else Tensor()
        if name == "OP_CHECK_DTYPE_NOT_SUPPORT":
            return _contains(second, tensor.type)
        if name == "OP_CHECK_DTYPE_NOT_MATCH" and tensor.type and second:
            return tensor.type == second
        if name == "OP_CHECK_MAX_DIM" and tensor.dimensions and isinstance(second, int):
            return tensor.dimensions <= second
        return bool(first) if name in ("CHECK_RET", "CHECK_COND", "OP_CHECK") and first is not None else None

    def built_in(self, name: str, arguments: Sequence[Any], this: Any) -> Any:
        if name == "IsEmpty":
            return False
        if isinstance(this, Tensor):
            return {"GetDataType": this.type, "GetViewShape": _Shape(this.dimensions)}.get(name)
        if isinstance(this, _Shape):
            return {"GetDimNum": this.dimensions or Positive, "GetShapeSize": Positive}.get(name)
        match name, arguments:
            case "GetCurNpuArch", _:
                return self.chip.architecture
            case "GetSocVersion", _:
                return _SOCS.index(self.chip.soc)
            case "IsRegBase" | "IsRegbase" | "IsNpuArch3510Series", _:
                return False
            case "CheckType", [kind, types]:
                return _contains(types, kind)
            case "PromoteType", _:
                return agreed(arguments)
            case "IsFloatingType" | "IsComplexType" | "IsIntegralType", [_, *_]:
                return _type_is(name, arguments)
        return NOT_BUILT_IN


class OpPlugin(Interpreter):
    def __init__(self, library: Library, cann: Cann) -> None:
        super().__init__(library)
        self.cann = cann

    def constant(self, name: str) -> Any:
        scope, _, name = name.rpartition("::")
        if name.startswith("aclnn"):
            return name
        if scope.endswith("SocVersion"):
            return _TORCH_SOCS.get(name)
        short = name.removeprefix("k")
        return (TYPES | {"CPU": "CPU"}).get(_ALIASES.get(short, short)) if scope else None

    def requirement(self, name: str, arguments: Sequence[Any]) -> Any:
        return None

    def built_in(self, name: str, arguments: Sequence[Any], this: Any) -> Any:
        if isinstance(this, Tensor):
            return self._method(name, arguments, this)
        if this == _ON_NPU:
            return {"type": "PrivateUse1", "is_cpu": False}.get(name)
        match name, arguments:
            case "EXEC_NPU_CMD" | "EXEC_NPU_CMD_SYNC" | "EXEC_NPU_NO_FORMAT_CHECK_CMD", [str(function), *rest]:
                if self.cann.refuses(function, rest):
                    raise Thrown(function)
                return None
            case "TORCH_CHECK", [False, *_]:
                raise Thrown("")
            case "GetSocVersion", _:
                return self.cann.chip.torch_soc
            case "IsAclnnOnly", _:
                return False
            case "IsCPUScalar" | "is_scalar_wrapped_to_tensor" | "is_npu", [Tensor()]:
                return name == "is_npu"
            case "result_type", [Tensor() as first, Tensor() as second]:
                return agreed([first.type, second.type])
            case "maybe_restore_broadcast" | "unify_tensors_to_npu", _:
                return tuple(each and replace(each, dimensions=None) for each in arguments)
            case "value_or_else", [Tensor() as tensor, _]:
                return tensor
            case "isFloatingType" | "isComplexType" | "isIntegralType", [_, *_]:
                return _type_is(name, arguments)
        return NOT_BUILT_IN

    def _method(self, name: str, arguments: Sequence[Any], this: Tensor) -> Any:
        if name in ("contiguous", "clone", "detach", "value", "value_or"):
            return this
        if name in _VIEWS:
            return replace(this, dimensions=None)
        if name in ("is_complex", "is_floating_point"):
            return _type_is(name, [this.type])
        facts = {"scalar_type": this.type, "dtype": this.type, "dim": this.dimensions or Positive, "numel": Positive}
        return (facts | {"defined": True, "has_value": True, "is_cpu": False, "device": _ON_NPU}).get(name)
