"""No module of Keel's imports itself in a circle, and no package does. Imports inside functions count."""

import ast
import graphlib
from collections import defaultdict

import pytest
from support import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("keel", "torch_keel")
    for path in (ROOT / package).rglob("*.py")
}
# These import nothing of Keel's Python, whichever package they are installed in.
COMPILED = {"keel._boot._exit_status", "keel._cli._native", "torch_keel._C"}


def names_imported_by(node, package):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        start = package.rsplit(".", node.level - 1)[0] if node.level else None
        return [".".join(filter(None, (start, node.module, alias.name))) for alias in node.names]
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "import_module":
        name = node.args[0]
        if isinstance(name, ast.JoinedStr):  # It may be any module that starts so.
            return [module for module in MODULES if module.startswith(name.values[0].value)]
        return [name.value] if isinstance(name, ast.Constant) else []
    return []


def imports_of(module):
    path = MODULES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        # A bare `import torch_keel` takes no name from it: that is how Keel is activated.
        for name in set(names_imported_by(node, package)) - COMPILED - {"torch_keel"}:
            name = name.replace("torch_npu", "torch_keel._torch_npu") if name.startswith("torch_npu") else name
            while name and name not in MODULES:
                name = name.rpartition(".")[0]
            if name:
                yield name


@pytest.mark.parametrize("depth", [2, 3, None], ids=["packages", "subpackages", "modules"])
def test_there_is_no_circle(depth):
    graph = defaultdict(set)
    for module in MODULES:
        for imported in imports_of(module):
            importer, imported = (".".join(name.split(".")[:depth]) for name in (module, imported))
            graph[importer] |= {imported} - {importer}
    graphlib.TopologicalSorter(graph).prepare()  # Its error names the circle.


def test_every_form_of_import_is_seen():
    assert "keel._report" in imports_of("keel._boot")  # Inside a function.
    assert "keel._cli.info" in imports_of("keel._cli")  # By a computed name.
    assert "torch_keel._torch_npu._refusals" in imports_of("torch_keel._torch_npu.npu")  # Relative.
