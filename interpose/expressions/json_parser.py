"""Parses PyPTO's JSON form: one flat list in prefix order. An operand may also be a list of its own."""

from collections.abc import Sequence

from interpose.errors import InputError
from interpose.expressions.tree import MAX_DEPTH, Node, apply, call, too_deep

_IMMEDIATE, _SYMBOL, _OPERATION = range(3)
_UNARY = ("+", "negate", "!")
_BINARY = ("+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "min", "max")
_OPCODES = (*_UNARY, *_BINARY, "call", "min", "max", "&&", "||")
_FIRST_VARIADIC = len(_UNARY) + len(_BINARY)
_COUNTED = range(_FIRST_VARIADIC, _FIRST_VARIADIC + 3)  # in a flat list, an operand count follows these opcodes


def parse_json(items: Sequence[object], depth: int = 0) -> Node:
    reader = _Reader(items)
    node = reader.node(depth + 1)
    if reader.position < len(items):
        raise reader.expected("the end")
    return node


class _Reader:
    def __init__(self, items: Sequence[object]) -> None:
        self.items = items
        self.position = 0

    @property
    def next(self) -> object:
        return self.items[self.position] if self.position < len(self.items) else None

    def expected(self, what: str) -> InputError:
        return InputError(f"expected {what} at item {self.position + 1} of an expression in PyPTO's JSON form")

    def number(self, what: str, start: int, stop: int) -> int:
        value = self.next
        if type(value) is not int or not start <= value < stop:
            raise self.expected(what)
        self.position += 1
        return value

    def node(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(nested := self.next, list):
            self.position += 1
            return parse_json(nested, depth)
        kind = self.number("0 (a number), 1 (a name) or 2 (an operation)", _IMMEDIATE, _OPERATION + 1)
        if kind == _IMMEDIATE:
            return Node("number", (self.number("a 64-bit integer", -(1 << 63), 1 << 64),))
        if kind == _SYMBOL:
            if not isinstance(name := self.next, str):
                raise self.expected("a name")
            self.position += 1
            return Node("name", (name,))
        opcode = self.number(f"an opcode from 0 to {len(_OPCODES) - 1}", 0, len(_OPCODES))
        operands = [self.node(depth + 1) for _ in range(self.operand_count(opcode))]
        if _OPCODES[opcode] != "call":
            return apply(_OPCODES[opcode], *operands)
        if operands[0].operation != "name":
            raise self.expected("a call that starts with the function's name")
        return call(operands[0].operands[0], operands[1:])

    def operand_count(self, opcode: int) -> int:
        if opcode < len(_UNARY):
            return 1
        if opcode >= _FIRST_VARIADIC and isinstance(self.next, list):
            return len(self.items) - self.position
        return self.number("an operand count", 1, len(self.items)) if opcode in _COUNTED else 2
