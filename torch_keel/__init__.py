"""Importing this package makes Keel the accelerator, as ``keel``, CUDA or an NPU, and adds ``torch.keel``."""

from torch_keel._activation import activate as _activate

_activate(__path__)
