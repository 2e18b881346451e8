"""Loads onto "cuda" what a checkpoint has saved from the device "keel"."""

from torch_keel._integrations import aliases


def install() -> None:
    aliases.restore_storages_of("keel")
