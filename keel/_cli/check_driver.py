"""``keel check-driver``: runs the conformance program."""

import argparse
import os
from collections.abc import Callable

from keel._package import native_folder


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("check-driver", help="check that a driver keeps the promises of driver.h")
    parser.add_argument("driver", metavar="NAME_OR_PATH", help="host, cuda, ascend or a library's path")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    program = native_folder() / "keel-check-driver"
    os.execv(program, [program, arguments.driver])
