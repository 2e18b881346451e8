"""Which device PyTorch takes Keel for. It is imported once the extension is active."""

from keel._gpus import chosen_gpu
from keel._npus import chosen_npu
from torch_keel import _C

DEVICE_TYPE: str = _C.describe_settings()["device_type"]
DEVICE_TYPE_NUMBER: int = _C.describe_settings()["device_type_number"]
GPU = chosen_gpu()
NPU = chosen_npu()
