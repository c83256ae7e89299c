"""The parsed form of an expression, and its arithmetic: signed 64-bit integers that divide as in C."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from interpose.errors import InputError
from interpose.expressions.hints import hint_for
from interpose.suggestions import suggestion

MAX_DEPTH = 128
_AXES = {"x": 0, "y": 1, "z": 2}


class EvaluationError(InputError):
    """An expression has no value for this launch."""


class Node(NamedTuple):
    operation: str  # "number", "name", "field", "index", an operator, or a key of FUNCTIONS
    operands: tuple[Any, ...]  # nodes; the value of a number or name; the owner and name of a field
    depth: int = 1


def apply(operation: str, *operands: Node | str) -> Node:
    depth = 1 + max(operand.depth for operand in operands if isinstance(operand, Node))
    if depth > MAX_DEPTH:
        raise too_deep()
    return Node(operation, operands, depth)


def too_deep() -> InputError:
    return InputError(f"the expression is nested more than {MAX_DEPTH} operations deep")


def wrapped(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def _divide(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise EvaluationError("division by zero")
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


def _shift_count(count: int) -> int:
    if not 0 <= count < 64:
        raise EvaluationError(f"a shift by {count} bits is outside 0 to 63")
    return count


def _align_up(value: int, to: int = 512) -> int:
    if to <= 0:
        raise EvaluationError(f"align_up needs a positive alignment, not {to}")
    return value + -value % to


def _valid_view_length(valid: int, offset: int, view: int) -> int:
    rest = valid - offset
    return view if rest > view else max(rest, 0)


_ARITHMETIC: dict[str, Callable[..., int]] = {
    "negate": operator.neg,
    "!": operator.not_,
    "~": operator.invert,
    "+": lambda *values: sum(values),
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda dividend, divisor: dividend - _divide(dividend, divisor) * divisor,
    "<<": lambda value, count: value << _shift_count(count),
    ">>": lambda value, count: value >> _shift_count(count),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "align_up": _align_up,
    "valid view": _valid_view_length,
}

# name: (operation, fewest operands, most operands)
FUNCTIONS: dict[str, tuple[str, int, int | None]] = {
    "min": ("min", 1, None),
    "max": ("max", 1, None),
    "align_up": ("align_up", 1, 2),
    "RUNTIME_Min": ("min", 1, None),
    "RUNTIME_Max": ("max", 1, None),
    "RUNTIME_And": ("&&", 1, None),
    "RUNTIME_Or": ("||", 1, None),
    "RUNTIME_Eq": ("==", 2, 2),
    "RUNTIME_Ne": ("!=", 2, 2),
    "RUNTIME_TernaryOP": ("?", 3, 3),
    "RUNTIME_GetInputShapeDim": ("dimension", 2, 2),
    "RUNTIME_GetViewValidShapeDim": ("valid view", 3, 3),
}


def call(name: str, operands: Sequence[Node]) -> Node:
    if name not in FUNCTIONS:
        raise InputError(f"unknown function {name!r}{suggestion(name, FUNCTIONS)}")
    operation, fewest, most = FUNCTIONS[name]
    if not fewest <= len(operands) <= (most or len(operands)):
        wanted = f"at least {fewest}" if most is None else fewest if fewest == most else f"{fewest} or {most}"
        raise InputError(f"{name} was given {len(operands)} arguments and takes {wanted}")
    return apply(operation, *operands)


def integer(node: Node, scope: Mapping[str, object]) -> int:
    operation, operands, _ = node
    if operation == "number":
        return wrapped(operands[0])
    if operation == "&&":
        return int(all(integer(operand, scope) for operand in operands))
    if operation == "||":
        return int(any(integer(operand, scope) for operand in operands))
    if operation == "?":
        return integer(operands[1] if integer(operands[0], scope) else operands[2], scope)
    if operation == "dimension":
        return _dimension(scope, integer(operands[0], scope), integer(operands[1], scope))
    if operation in _ARITHMETIC:
        return wrapped(_ARITHMETIC[operation](*[integer(operand, scope) for operand in operands]))
    value, path = _look_up(node, scope)
    try:
        return wrapped(operator.index(value))
    except TypeError:
        what = f"the float {value}" if isinstance(value, float) else "made of several values"
        raise EvaluationError(f"{path} is {what}, and an integer is needed") from None


def _dimension(scope: Mapping[str, object], tensor: int, axis: int) -> int:
    shapes, _ = _look_up(Node("name", ("shapes",)), scope)
    shape = shapes[tensor] if 0 <= tensor < len(shapes) else None
    if shape is None:
        raise EvaluationError(f"the shape of tensor {tensor} is unknown; give it as args.NAME.shape in [[kernel]]")
    if not 0 <= axis < len(shape):
        raise EvaluationError(f"tensor {tensor} has shape {list(shape)}, with no dimension {axis}")
    return wrapped(operator.index(shape[axis]))


def _look_up(node: Node, scope: Mapping[str, object]) -> tuple[Any, str]:
    """The value of a name, field or index, and how to call it in a message."""
    owner: Any
    if node.operation == "name":
        owner, key = scope, node.operands[0]
        path = key
    else:
        owner, path = _look_up(node.operands[0], scope)
        if node.operation == "index":
            key = integer(node.operands[1], scope)
            path += f"[{key}]"
        else:
            key = node.operands[1]
            path += f".{key}"
            if isinstance(owner, tuple) and len(owner) == len(_AXES):
                key = _AXES.get(key, key)
    try:
        value = owner[key]
    except (LookupError, TypeError):
        hint = ""
        if isinstance(key, str) and isinstance(owner, Mapping):
            hint = hint_for(key, path, owner)
        raise EvaluationError(f"{path} is unknown{hint}") from None
    if value is None:
        raise EvaluationError(f"{path} is unknown for this launch")
    return value, path
