"""The functions and constants of C++ files, as syntax trees."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import tree_sitter
import tree_sitter_cpp

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))
# CANN's macros take a statement, which is not C++ until they are expanded.
_RETURN_AS_ARGUMENT = re.compile(rb",(\s*)return\s+(\w+)\s*\)")
_LINKAGE = re.compile(rb"#ifdef __cplusplus\s+(extern \"C\"\s*\{|\})[^#]*#endif")


class Node:
    """Keeps what tree-sitter would make anew at every access."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._fields: dict[str, Node | None] = {}
        self.kind: str = node.type

    @cached_property
    def text(self) -> str:
        return str(self._node.text.decode(errors="replace"))

    @cached_property
    def name(self) -> str:
        """The last part of a qualified name, or what a declarator declares."""
        if inner := self.get("declarator") or self.get("name"):
            return inner.name
        return self.children[-1].name if self.kind == "reference_declarator" else self.text

    @cached_property
    def children(self) -> list["Node"]:
        return [Node(child) for child in self._node.named_children if child.type != "comment"]

    @cached_property
    def assigned(self) -> frozenset[str]:
        """The variables that this code may change."""
        target = {"assignment_expression": "left", "update_expression": "argument"}.get(self.kind)
        own = [self[target].text.partition(".")[0]] if target else []
        return frozenset(own).union(*(child.assigned for child in self.children))

    def get(self, name: str) -> "Node | None":
        if name not in self._fields:
            child = self._node.child_by_field_name(name)
            self._fields[name] = child and Node(child)
        return self._fields[name]

    def __getitem__(self, name: str) -> "Node":
        if child := self.get(name):
            return child
        raise KeyError(f"{self.kind} has no {name}: {self.text}")

    def find(self, *kinds: str) -> Iterator["Node"]:
        """Gives the outermost nodes of those kinds."""
        for child in self.children:
            yield from [child] if child.kind in kinds else child.find(*kinds)


@dataclass(eq=False)
class Function:
    file: "File"
    owner: str
    """The class, if this is a method that is defined outside it."""
    parameters: list[Node]
    body: Node

    def takes(self, count: int) -> bool:
        return sum(each.kind == "parameter_declaration" for each in self.parameters) <= count <= len(self.parameters)


@dataclass(eq=False)
class File:
    functions: dict[str, list[Function]] = field(default_factory=lambda: defaultdict(list))
    constants: dict[str, Node] = field(default_factory=dict)
    structures: dict[str, list[str]] = field(default_factory=dict)


class Library:
    """A name means what the same file defines, or else what any shared file does."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.shared = File()
        for path in sorted(paths):
            text = _LINKAGE.sub(b"", _RETURN_AS_ARGUMENT.sub(rb",\1returns(\2))", path.read_bytes()))
            self._add(Node(_PARSER.parse(text).root_node), is_header=path.suffix == ".h")

    def _add(self, root: Node, is_header: bool) -> None:
        file = File()
        for node in root.find("function_definition", "declaration", "struct_specifier"):
            if node.kind == "struct_specifier":
                file.structures[node.name] = [each.name for each in node.find("field_declaration")]
            elif node.kind == "declaration":
                file.constants |= {each.name: each["value"] for each in node.children if each.kind == "init_declarator"}
            elif (declarator := next(node.find("function_declarator"), None)) and (body := node.get("body")):
                owner = declarator["declarator"].text.rpartition("::")[0]
                parameters = [each for each in declarator["parameters"].children if each.text != "void"]
                if any("Dimname" in each.text for each in parameters):
                    continue  # Such an overload looks like the usual one, and only calls it.
                function = Function(file, owner, parameters, body)
                file.functions[declarator.name].append(function)
                if is_header or not any(each.text == "static" for each in node.children):
                    self.shared.functions[declarator.name].append(function)

    def find(self, name: str, count: int, file: File | None = None) -> list[Function]:
        for scope in filter(None, (file, self.shared)):
            if found := [each for each in scope.functions.get(name, ()) if each.takes(count)]:
                return found
        return []
