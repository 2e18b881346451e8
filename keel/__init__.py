"""The parts of Keel that need no PyTorch: ``activate``, the ``keel`` command, the pytest plugin and a run's reports.

Importing this package changes nothing.
"""

__all__ = ["Unsupported", "activate"]


class Unsupported(NotImplementedError):
    """Keel cannot run this, though the chip could."""


def activate(
    *,
    cuda: bool = False,
    gpu: str | None = None,
    npu: bool = False,
    npu_model: str | None = None,
    sanitize: bool = False,
    devices: int | None = None,
    memory: int | str | None = None,
) -> None:
    """Makes Keel the accelerator of this process and its children, as ``keel run`` does with the same options.

    Call it before or after ``import torch``, and before the program asks about devices. It raises ``RuntimeError`` if
    it is too late. Once Keel is active, a call that agrees with its settings does nothing.
    """
    from keel import _in_process
    from keel._options import Options

    _in_process.activate(
        Options(cuda=cuda, gpu=gpu, npu=npu, npu_model=npu_model, sanitize=sanitize, devices=devices, memory=memory)
    )


def load_ipython_extension(shell: object) -> None:
    """``%load_ext keel``: "cuda" with the sanitizer on, unless Keel has been given other settings."""
    from keel import _in_process

    _in_process.load_extension()
