"""The device ``npu``. Like Ascend's own it is PyTorch's PrivateUse1, and ``torch_keel/_torch_npu`` has its package."""

import importlib

from torch.utils import backend_registration

from torch_keel._patches import hugging_face


def install() -> None:
    backend_registration.rename_privateuse1_backend("npu")
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    # As with the real one, importing PyTorch is enough. The package itself may be half imported, and waiting for this.
    importlib.import_module("torch_npu._setup").install()
    hugging_face.download_no_kernels()
