"""Variables that list folders, as PATH does."""

import os


def put_first(variable: str, folder: str) -> None:
    os.environ[variable] = os.pathsep.join([folder, *_others(variable, folder)])


def take_out(variable: str, folder: str) -> None:
    if variable in os.environ:
        os.environ[variable] = os.pathsep.join(_others(variable, folder))


def _others(variable: str, folder: str) -> list[str]:
    listed = os.environ.get(variable, os.defpath if variable == "PATH" else "")
    return [each for each in listed.split(os.pathsep) if listed and each != folder]
