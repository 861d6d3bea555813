"""Conditions on named columns, in PDAL's syntax: `Classification != 2 && HeightAboveGround > 1.5m`.

The text is parsed into a tree of plain tuples and evaluated with NumPy. It is never run as Python.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from clusterlib.units import METRE, Unit, length_in, parse_length

LONGEST_EXPRESSION = 4000
DEEPEST_EXPRESSION = 40

# ("number", value), ("length", text), ("name", name), or (operator, operand, ...).
Node = tuple[Any, ...]

_TOKEN = re.compile(
    r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[A-Za-z]*|[^\W\d]\w*|`[^`]+`|&&|\|\||[=!<>]=|[-+*/%<>!(),]|\S)"
)
_WORDS = {"and": "&&", "or": "||", "not": "!"}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC["%"] = np.mod
_FUNCTIONS: dict[str, Any] = {"abs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "isnan": np.isnan}
_FUNCTIONS |= {name: getattr(np, name) for name in "sin cos tan sinh cosh tanh log log2 log10 exp exp2".split()}  # noqa: SIM905
_FUNCTIONS |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh")}
# Halves go away from zero, as in PDAL.
_FUNCTIONS["round"] = lambda value: np.trunc(value) + np.trunc(2 * np.fmod(value, 1))
_OF_TWO = {"min": np.minimum, "max": np.maximum}
_FUNCTIONS |= _OF_TWO
_CONDITIONS = {*_COMPARISONS, "&&", "||", "!", "isnan"}
_SLIPS = {"=": "==", "&": "&&", "|": "||"}


@dataclass(frozen=True)
class Expression:
    text: str
    tree: Node

    @property
    def names(self) -> tuple[str, ...]:
        """As written, in the order of their first use."""
        return tuple(dict.fromkeys(node[1] for node in _leaves(self.tree) if node[0] == "name"))

    @property
    def has_lengths(self) -> bool:
        return any(node[0] == "length" for node in _leaves(self.tree))

    def evaluate(self, columns: Mapping[str, Any], unit: Unit = METRE) -> np.ndarray:
        """Where the condition holds, given each of `names`. Lengths such as `2ft` are converted to `unit`.

        Arithmetic is in float64. A missing value (NaN) fails every comparison but `!=`.
        """
        with np.errstate(all="ignore"):
            return np.asarray(_value(self.tree, columns, unit))


def parse(text: str) -> Expression:
    """Raises a `ValueError` with the cause and the remedy, in lower case and without a full stop."""
    if len(text) > LONGEST_EXPRESSION:
        raise ValueError(f"it is longer than {LONGEST_EXPRESSION:,} characters; shorten it")
    parser = _Parser([_WORDS.get(token.lower(), token) for token in _TOKEN.findall(text)])
    tree = parser.either(0)
    if parser.tokens:
        raise parser.unexpected("an operator")
    expression = Expression(text, _condition(tree))
    if not expression.names:
        raise ValueError("it names nothing to compare; write it as Z > 10")
    return expression


class _Parser:
    """One method for each level of precedence, the loosest first."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def unexpected(self, wanted: str) -> ValueError:
        if not self.tokens:
            return ValueError(f"it ends where {wanted} should follow")
        found = self.tokens[-1]
        remedy = f"; write {_SLIPS[found]}" if found in _SLIPS else ""
        return ValueError(f"it has {found[:40]!r} where {wanted} should be{remedy}")

    def either(self, depth: int) -> Node:
        return self._joined("||", lambda: self._joined("&&", lambda: self.negation(depth)))

    def _joined(self, operator: str, operand: Callable[[], Node]) -> Node:
        operands = [operand()]
        while self.take(operator):
            operands.append(operand())
        return (operator, *map(_condition, operands)) if operands[1:] else operands[0]

    def negation(self, depth: int) -> Node:
        _check_depth(depth)
        if self.take("!"):
            return ("!", _condition(self.negation(depth + 1)))
        left, links = self.sum(depth), []
        # `1 < Z < 5` means both.
        while operator := self.take(*_COMPARISONS):
            right = self.sum(depth)
            links.append((operator, _number(left), _number(right)))
            left = right
        return ("&&", *links) if links else left

    def sum(self, depth: int) -> Node:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/", "%"), lambda: self.term(depth)))

    def _chain(self, operators: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        """Flat, so that a long sum makes no deep tree."""
        first, rest = operand(), []
        while operator := self.take(*operators):
            rest.append((operator, _number(operand())))
        return ("chain", _number(first), *rest) if rest else first

    def term(self, depth: int) -> Node:
        _check_depth(depth)
        if sign := self.take("-", "+"):
            return ("chain", ("number", 0.0), (sign, _number(self.term(depth + 1))))
        if self.take("("):
            return self._closed(self.either(depth + 1))
        token = self.tokens[-1] if self.tokens else ""
        if re.match(r"\.?\d", token):
            number, unit = parse_length(self.tokens.pop())
            return ("length", token) if unit else ("number", number)
        if not re.match(r"\w|`.", token):
            raise self.unexpected("a name or a number")
        self.tokens.pop()
        return self._call(token.lower(), depth) if self.take("(") else ("name", token.strip("`"))

    def _call(self, name: str, depth: int) -> Node:
        if name not in _FUNCTIONS:
            raise ValueError(f"{name[:40]} is not a function; there are {', '.join(_FUNCTIONS)}")
        arguments = [self.either(depth + 1)]
        while self.take(","):
            arguments.append(self.either(depth + 1))
        if len(arguments) != 1 + (name in _OF_TWO):
            raise ValueError(f"{name} takes {'two numbers' if name in _OF_TWO else 'one number'}")
        return self._closed((name, *map(_number, arguments)))

    def _closed(self, inner: Node) -> Node:
        if not self.take(")"):
            raise self.unexpected("')'")
        return inner


def _check_depth(depth: int) -> None:
    if depth > DEEPEST_EXPRESSION:
        raise ValueError(f"it is nested more than {DEEPEST_EXPRESSION} deep; simplify it")


def _condition(node: Node) -> Node:
    if node[0] not in _CONDITIONS:
        raise ValueError("it has a number where a condition should be; compare in full, as in Z == 5 || Z == 6")
    return node


def _number(node: Node) -> Node:
    if node[0] in _CONDITIONS:
        raise ValueError("it has a condition where a number should be; join conditions with && or ||")
    return node


def _leaves(node: Node) -> Iterator[Node]:
    if isinstance(node[1], tuple):
        for operand in node[1:]:
            yield from _leaves(operand)
    else:
        yield node


def _value(node: Node, columns: Mapping[str, Any], unit: Unit) -> Any:
    kind, *operands = node
    if kind == "number":
        return operands[0]
    if kind == "length":
        return length_in(unit, operands[0])
    if kind == "name":
        return np.asarray(columns[operands[0]], np.float64)
    if kind == "chain":
        total = _value(operands[0], columns, unit)
        for operator, operand in operands[1:]:
            total = _ARITHMETIC[operator](total, _value(operand, columns, unit))
        return total
    values = (_value(operand, columns, unit) for operand in operands)
    if kind in ("&&", "||"):
        return reduce(np.logical_and if kind == "&&" else np.logical_or, values)
    return {**_COMPARISONS, **_FUNCTIONS, "!": np.logical_not}[kind](*values)
