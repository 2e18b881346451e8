"""``torch_npu.contrib``: it has ``transfer_to_npu``, which runs CUDA programs on the NPU."""
