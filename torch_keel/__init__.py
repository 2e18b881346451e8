"""Importing this package gives PyTorch the device type ``keel`` and the module ``torch.keel``."""

from torch_keel._activation import activate as _activate

_activate(__path__)
