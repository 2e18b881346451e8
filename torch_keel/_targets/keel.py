"""The device ``keel``, which is PyTorch's PrivateUse1."""

from torch.utils import backend_registration

from torch_keel import _api, _releases
from torch_keel._patches import hugging_face


def install() -> None:
    backend_registration.rename_privateuse1_backend("keel")
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    if not _releases.STARTS_DEVICES_WITHOUT_HOOK:
        vars(_api).update(_lazy_init=lambda: None)  # The devices open at their first use.
    hugging_face.admit_keel()
