"""Runs C++ on values of which most are unknown, to learn whether every path through it throws.

Where a condition is unknown both branches run, and only what they agree on is kept. So what it does not understand can
hide a rule, and cannot invent one.
"""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fidelity.ascend.sources import File, Function, Library, Node

Variables = dict[str, Any]
"""None stands for an unknown value. A path that has ended has no variables."""

NOT_BUILT_IN = object()
_DEEPEST = 8
_OPERATORS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "+": operator.add, "-": operator.sub,
}  # fmt: skip


class Thrown(Exception):
    """The argument says who threw."""


@dataclass(frozen=True)
class Instance:
    type: str
    fields: tuple[tuple[str, Any], ...] = ()


class Positive:
    """A number that is known only to be above zero."""


@dataclass
class Frame:
    file: File
    depth: int
    results: list[Any] = field(default_factory=list)
    thrown: list[Thrown] = field(default_factory=list)
    breaks: list[Variables] = field(default_factory=list)


def agreed(values: Sequence[Any]) -> Any:
    return values[0] if values and all(each == values[0] for each in values) else None


def _merged(paths: Sequence[Variables | None]) -> Variables | None:
    live = [path for path in paths if path is not None]
    if len(live) < 2:
        return live[0] if live else None
    return {name: agreed([path.get(name) for path in live]) for path in live for name in path}


def _method_of_container(name: str, arguments: Sequence[Any], items: tuple[Any, ...]) -> Any:
    if name == "find" and arguments[0] is not None and all(isinstance(each, tuple) for each in items):
        found = (Instance("pair", (("second", value),)) for key, value in items if key == arguments[0])
        return next(found, Instance("end"))
    if name == "count" and arguments[0] is not None and not any(isinstance(each, tuple) for each in items):
        return items.count(arguments[0])
    return {"end": Instance("end"), "size": len(items)}.get(name)


class Interpreter:
    """A subclass supplies the names and functions that the sources use and do not define."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.call = functools.cache(self._call)

    def constant(self, name: str) -> Any:
        raise NotImplementedError

    def built_in(self, name: str, arguments: Sequence[Any], this: Any) -> Any:
        """Returns NOT_BUILT_IN to have the sources' own function run."""
        raise NotImplementedError

    def requirement(self, name: str, arguments: Sequence[Any]) -> Any:
        """For a macro that returns its last argument unless something holds, this says whether it holds."""
        raise NotImplementedError

    def call_any(
        self, functions: Sequence[Function], arguments: Sequence[Any], this: Any = None, depth: int = 0
    ) -> Any:
        """Any of the functions may be the one that is meant."""
        outcomes = [self.call(each, tuple(arguments), this, depth + 1) for each in functions if depth < _DEEPEST]
        results = [each for each in outcomes if not isinstance(each, Thrown)]
        if outcomes and not results:
            raise Thrown(*outcomes[0].args)
        return agreed(results)

    def _call(self, function: Function, arguments: tuple[Any, ...], this: Any, depth: int) -> Any:
        frame = Frame(function.file, depth)
        variables = dict.fromkeys(each.name for each in function.parameters) | {"this": this}
        variables |= zip((each.name for each in function.parameters), arguments, strict=False)
        if self._run(function.body, variables, frame) is not None:
            frame.results.append(None)
        # The last to throw is the one that all other paths came to.
        return agreed(frame.results) if frame.results or not frame.thrown else frame.thrown[-1]

    def _run(self, node: Node, variables: Variables | None, frame: Frame) -> Variables | None:
        try:
            return None if variables is None else self._run_statement(node, variables, frame)
        except Thrown as error:
            frame.thrown.append(error)
            return None

    def _run_all(self, nodes: Sequence[Node], variables: Variables | None, frame: Frame) -> Variables | None:
        return functools.reduce(lambda state, node: self._run(node, state, frame), nodes, variables)

    def _run_statement(self, node: Node, variables: Variables, frame: Frame) -> Variables | None:
        match node.kind:
            case "compound_statement" | "else_clause":
                return self._run_all(node.children, variables, frame)
            case "declaration":
                self._declare(node, variables, frame)
            case "return_statement":
                frame.results.append(self._evaluate(node.children[0], variables, frame) if node.children else None)
                return None
            case "break_statement" | "continue_statement":
                frame.breaks.append(variables)
                return None
            case "if_statement":
                holds = self._truth(node["condition"], variables, frame)
                branches = ((True, node["consequence"]), (False, node.get("alternative")))
                taken = [branch for when, branch in branches if holds in (None, when)]
                return _merged([self._run(each, dict(variables), frame) if each else variables for each in taken])
            case "preproc_if" if re.fullmatch(r"VERSION_BETWEEN\(\w+, VERSION_NEWEST\)", node["condition"].text):
                newest = [each for each in node.children[1:] if not each.kind.startswith("preproc_el")]
                return self._run_all(newest, variables, frame)
            case "switch_statement":
                return self._run_switch(node, variables, frame)
            case "expression_statement" if node.children:
                return self._run_expression(node.children[0], variables, frame)
            case _:
                return self._run_unsure(node, variables, frame)
        return variables

    def _declare(self, node: Node, variables: Variables, frame: Frame) -> None:
        for each in node.children[1:]:
            given = each.get("value")
            if given and given.kind == "initializer_list" and (names := frame.file.structures.get(node["type"].text)):
                values = [self._evaluate(member, variables, frame) for member in given.children]
                variables[each.name] = Instance(node["type"].text, tuple(zip(names, values, strict=False)))
            elif given and each["declarator"].kind == "structured_binding_declarator":
                names = [name.text for name in each["declarator"].children]
                variables |= zip(names, self._evaluate(given, variables, frame) or [None] * len(names), strict=True)
            elif each.kind.endswith(("identifier", "declarator")):
                variables[each.name] = given and self._evaluate(given, variables, frame)

    def _run_unsure(self, node: Node, variables: Variables, frame: Frame) -> Variables:
        """A loop, or code for some releases only, may return or may do nothing."""
        variables |= dict.fromkeys(node.assigned)
        if any(node.find("return_statement")):
            inner = Frame(frame.file, frame.depth, frame.results)
            hidden = dict.fromkeys(each.name for each in [*node.find("init_declarator"), node])
            for part in [body] if (body := node.get("body")) else node.find("return_statement"):
                self._run(part, variables | hidden, inner)
        return variables

    def _run_switch(self, node: Node, variables: Variables, frame: Frame) -> Variables | None:
        value = self._evaluate(node["condition"], variables, frame)
        cases = [each for each in node["body"].children if each.kind == "case_statement"]
        labels = [(label := each.get("value")) and self._evaluate(label, variables, frame) for each in cases]
        defaults = [index for index, each in enumerate(cases) if not each.get("value")] or [len(cases)]
        if value is None or labels.count(None) > (defaults != [len(cases)]):
            starts = [*range(len(cases)), *defaults]
        else:
            starts = [labels.index(value)] if value in labels else defaults
        inner = Frame(frame.file, frame.depth, frame.results, frame.thrown)
        bodies = [each.children[bool(each.get("value")) :] for each in cases]
        ends = [self._run_all([s for body in bodies[at:] for s in body], dict(variables), inner) for at in starts]
        return _merged(ends + list(inner.breaks))

    def _run_expression(self, node: Node, variables: Variables, frame: Frame) -> Variables | None:
        name = node["function"].name if node.kind == "call_expression" else ""
        if not name.startswith(("OP_CHECK", "CHECK_")) or not (nodes := node["arguments"].children):
            self._evaluate(node, variables, frame)
            return variables
        holds = self.requirement(name, [self._evaluate(each, variables, frame) for each in nodes[:2]])
        # CHECK_RET and CHECK_COND have their result second.
        result = nodes[1] if name in ("CHECK_RET", "CHECK_COND") else nodes[-1]
        if holds is not True and (name in ("CHECK_RET", "CHECK_COND") or result.text.startswith("returns(")):
            frame.results.append(self._evaluate(result, variables, frame))
        return None if holds is False else variables

    def _truth(self, node: Node, variables: Variables, frame: Frame) -> bool | None:
        value = self._evaluate(node, variables, frame)
        return None if value is None else bool(value)

    def _evaluate(self, node: Node, variables: Variables, frame: Frame) -> Any:
        def value_of(part: Node) -> Any:
            return self._evaluate(part, variables, frame)

        match node.kind:
            case "identifier" | "qualified_identifier" | "this":
                if node.text in variables:
                    return variables[node.text]
                if definition := frame.file.constants.get(node.name):
                    return self._evaluate(definition, {}, frame)
                return self.constant(node.text)
            case "true" | "false" | "null":
                return node.kind == "true"
            case "number_literal":
                return int(digits) if (digits := node.text.rstrip("uUlL")).isdigit() else None
            case "parenthesized_expression" | "condition_clause" | "argument_list" if len(node.children) == 1:
                return value_of(node.children[0])
            case "initializer_list":
                return None if None in (values := tuple(map(value_of, node.children))) else values
            case "pointer_expression" if node.text.startswith("*"):
                return value_of(node["argument"])
            case "pointer_expression":
                variables[node["argument"].text] = None
            case "unary_expression" if node["operator"].text == "!":
                return None if (holds := self._truth(node["argument"], variables, frame)) is None else not holds
            case "binary_expression":
                return self._evaluate_binary(node, variables, frame)
            case "conditional_expression":
                holds = self._truth(node["condition"], variables, frame)
                sides = [
                    side for when, side in ((True, "consequence"), (False, "alternative")) if holds in (None, when)
                ]
                return self._any_of([functools.partial(value_of, node[side]) for side in sides])
            case "assignment_expression":
                value = value_of(node["right"])
                is_whole = node["operator"].text == "=" and node["left"].kind == "identifier"
                variables[node["left"].text.partition(".")[0]] = value if is_whole else None
            case "field_expression" if isinstance(owner := value_of(node["argument"]), Instance):
                return dict(owner.fields).get(node["field"].text)
            case "call_expression":
                return self._evaluate_call(node, variables, frame)
            case _:
                variables |= dict.fromkeys(node.assigned)
        return None

    def _any_of(self, choices: Sequence[Callable[[], Any]]) -> Any:
        results, errors = [], []
        for choice in choices:
            try:
                results.append(choice())
            except Thrown as error:
                errors.append(error)
        if not results:
            raise errors[0]
        return agreed(results)

    def _evaluate_binary(self, node: Node, variables: Variables, frame: Frame) -> Any:
        symbol = node["operator"].text
        if symbol in ("&&", "||"):
            deciding, left = symbol == "||", self._truth(node["left"], variables, frame)
            evaluate_right = functools.partial(self._truth, node["right"], variables, frame)
            if left is not None:
                return deciding if left == deciding else evaluate_right()
            return self._any_of([lambda: deciding, evaluate_right])
        first, second = (self._evaluate(node[side], variables, frame) for side in ("left", "right"))
        if first is Positive:
            first = 1 if second == 0 and symbol not in "+-" else None
        if first is None or second is None or second is Positive or symbol not in _OPERATORS:
            return None
        are_numbers = isinstance(first, int) and isinstance(second, int)
        return _OPERATORS[symbol](first, second) if are_numbers or symbol in ("==", "!=") else None

    def _evaluate_call(self, node: Node, variables: Variables, frame: Frame) -> Any:
        callee, nodes = node["function"], node["arguments"].children
        is_method = callee.kind == "field_expression"
        name = callee["field"].name if is_method else callee.name
        if name.startswith(("OP_LOG", "DO_")):
            return None
        if name == "make_shared":
            return Instance(callee.text.partition("<")[2].rstrip(">"))
        this = self._evaluate(callee["argument"], variables, frame) if is_method else None
        arguments = [self._evaluate(each, variables, frame) for each in nodes]
        if name in ("static_cast", "const_cast", "returns"):
            return agreed(arguments)
        if is_method and name in ("push_back", "emplace_back", "insert"):
            variables[callee["argument"].text] = None
        if isinstance(this, tuple):
            return _method_of_container(name, arguments, this)
        if (result := self.built_in(name, arguments, this)) is not NOT_BUILT_IN:
            return result
        if (is_method and not isinstance(this, Instance)) or callee.text.startswith(("l0op::", "at::", "acl_op::")):
            return None
        this = this or variables.get("this")
        functions = self.library.find(name, len(nodes), frame.file)
        functions = [each for each in functions if this and each.owner == this.type] or functions
        for function in functions:
            for parameter, argument in zip(function.parameters, nodes, strict=False):
                if "&" in parameter.text and parameter.name in function.body.assigned:
                    variables[argument.text] = None
        return self.call_any(functions, arguments, this, frame.depth)
