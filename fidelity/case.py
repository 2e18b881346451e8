"""A case, as its header describes it."""

import argparse
import ast
import importlib.metadata
import importlib.util
import itertools
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from fidelity import HOME
from keel._gpus import find_gpu

FOLDER = HOME / "cases"

_FIELDS = {"expect", "lines", "flags", "env", "gpu", "needs", "only", "source", "torch", "note", "counter"}
_EXPECTATION = re.compile(r"ok|race|hang|error .+|report .+|peak \d+ \+- \d+")


@dataclass(frozen=True)
class Case:
    path: Path
    expects: str
    """The first word of the expectation."""
    detail: str
    """The rest of it."""
    lines: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Each is NAME=VALUE."""
    gpu: str = ""
    needs: tuple[str, ...] = ()
    keel_only: bool = False

    @classmethod
    def read(cls, path: Path) -> "Case":
        header = _header_of(path)
        if not _EXPECTATION.fullmatch(header.get("expect", "")):
            raise ValueError(f"{path}: `# expect:` must be ok, error REGEX, race, report WORD, hang or peak N +- N")
        if header.get("only", "keel") != "keel":
            raise ValueError(f"{path}: `# only:` must be keel")
        if "source" not in header:
            raise ValueError(f"{path}: `# source:` must say where the expectation comes from")
        expects, _, detail = header["expect"].partition(" ")
        return cls(
            path.absolute(),
            expects,
            detail,
            lines=tuple(filter(None, header.get("lines", "").split(" ... "))),
            flags=tuple(shlex.split(header.get("flags", ""))),
            variables=tuple(shlex.split(header.get("env", ""))),
            gpu=header.get("gpu", ""),
            needs=tuple(header.get("needs", "").replace(",", " ").split()),
            keel_only="only" in header,
        )

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def devices(self) -> int:
        parser = argparse.ArgumentParser(allow_abbrev=False)
        parser.add_argument("--devices", type=int, default=1)
        parser.add_argument("--ranks", type=int, default=1)
        return int(max(vars(parser.parse_known_args(self.flags)[0]).values()))

    @property
    def fills_a_device(self) -> bool:
        return any(flag.startswith(("--memory", "--dry-run")) for flag in self.flags)

    def is_for(self, gpu: str) -> bool:
        """Says whether the header makes a claim about the model of this full name."""
        return not self.gpu or find_gpu(self.gpu).name == gpu

    @property
    def is_defined_on_a_gpu(self) -> bool:
        """A GPU may do anything with a race, or with ranks that do not match."""
        return self.expects in ("ok", "error", "peak")

    def missing_packages(self) -> list[str]:
        return [need for need in self.needs if not _is_installed(*need.split(">="))]

    def acts_before_importing_torch(self) -> bool:
        """As one that sets a variable does. It cannot start from a process that has imported PyTorch."""
        for statement in ast.parse(self.path.read_bytes()).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                if re.search(r"\btorch\b", ast.unparse(statement)):
                    return False
            elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
                return True
        return False


def find_cases(*wanted: str) -> list[Case]:
    """The suite's cases in the given folders or of the given names, and any given files. With none, all."""
    suite = [Case.read(path) for path in sorted(FOLDER.glob("*/*.py"))]
    found = []
    for name in wanted:
        named = [case for case in suite if Path(name) in (Path(case.name), Path(case.name).parent)]
        if not named and not Path(name).is_file():
            raise ValueError(f"{name!r} is not a file, a case such as launch/cat_out_is_quiet, or a folder of cases")
        found += named or [Case.read(Path(name))]
    return list(dict.fromkeys(found)) if wanted else suite


def known_wrong() -> dict[str, str]:
    """The cases that Keel gets wrong, with the cause of each."""
    return read_causes(HOME / "wrong.txt")


def read_causes(path: Path) -> dict[str, str]:
    """After the file's first paragraph, each has a cause on one line and then names."""
    causes = {}
    for paragraph in path.read_text().strip().split("\n\n")[1:]:
        cause, *names = paragraph.splitlines()
        causes.update(dict.fromkeys(map(str.strip, names), cause))
    return causes


def _is_installed(name: str, least: str = "") -> bool:
    if importlib.util.find_spec(name) is None and shutil.which(name) is None:
        return False
    wanted = [int(part) for part in least.split(".") if part]
    return not wanted or [*map(int, importlib.metadata.version(name).split(".")[: len(wanted)])] >= wanted


def _header_of(path: Path) -> dict[str, str]:
    lines = itertools.takewhile(lambda line: line.startswith("#"), path.read_text("utf-8-sig").splitlines())
    header: dict[str, str] = {}
    for line in re.sub(r"\n#  +", " ", "\n".join(lines)).splitlines():
        field, _, value = line.removeprefix("#").partition(":")
        field = field.strip().lower()
        if field not in _FIELDS:
            raise ValueError(f"{path}: {line!r} is not one of the header's fields: {', '.join(sorted(_FIELDS))}")
        header[field] = value.strip()
    return header
