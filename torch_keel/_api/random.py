"""The devices' default random number generators."""

import functools
from collections.abc import Iterable

import torch

from torch_keel import _C
from torch_keel._api._devices import DeviceLike, device_count, index_of

__all__ = [
    "default_generators",  # noqa: F822
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


@functools.cache
def _all() -> tuple[torch.Generator, ...]:
    return tuple(_C.default_generator(index) for index in range(device_count()))


def __getattr__(name: str) -> tuple[torch.Generator, ...]:
    # Counting the devices at import would fix them before a script can set CUDA_VISIBLE_DEVICES.
    if name == "default_generators":
        return _all()
    raise AttributeError(f"module 'torch.keel.random' has no attribute '{name}'")


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _all()[index_of(None if device == "keel" else device)]  # "keel" is the default under every target.


def get_rng_state(device: DeviceLike = "keel") -> torch.Tensor:
    """A device's state: 16 bytes, the seed and then the offset. Reading it does not wait for the device."""
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    """Every device's state."""
    return [generator.get_state() for generator in _all()]


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "keel") -> None:
    """Sets a device's state."""
    _generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Sets the devices' states, in order."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    """Seeds the current device."""
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every device. ``torch.manual_seed`` calls this."""
    for generator in _all():
        generator.manual_seed(int(seed))


def seed() -> None:
    """Gives the current device a random seed."""
    _generator().seed()


def seed_all() -> None:
    """Gives every device one random seed."""
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    """The current device's seed."""
    return _generator().initial_seed()
