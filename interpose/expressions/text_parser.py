"""Parses expressions as people type them and as PyPTO prints them."""

import re
from typing import NamedTuple

from interpose.errors import InputError
from interpose.expressions.tree import MAX_DEPTH, Node, apply, call, too_deep
from interpose.text import printable

_TOKEN = re.compile(
    r"""(?P<number>[0-9][\w']*(?:[ ]+(?i:[kmgt]i?b?)\b)?) | (?P<name>[A-Za-z_$][\w$]*)
      | (?P<sign><:min:>|<:max:>|<<|>>|<=|>=|==|!=|&&|\|\||//|(?u:\S))""",
    re.VERBOSE | re.ASCII,
)
_NUMBER = re.compile(r"(0x[0-9a-f]{1,32}|0b[01]{1,64}|0|[1-9][0-9]{0,31})(?:u?l{0,2}|l{1,2}u| *([kmgt])i?b?)")
_SYNONYMS = {"and": "&&", "or": "||", "//": "/", "<:min:>": "min", "<:max:>": "max"}
_TRUTH = {"true": 1, "True": 1, "false": 0, "False": 0}
_UNARY = {"-": "negate", "+": "+", "!": "!", "~": "~"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Loosest first. Unlike in C, bit operators bind tighter than comparisons: `x & 15 == 0` means what it seems to.
_LEVELS = [("?",), ("||",), ("&&",), _COMPARISONS, ("min", "max"), "|", "^", "&", ("<<", ">>"), "+-", "*/%"]
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_CONTEXT = 40


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse_text(source: str) -> Node:
    parser = _Parser(source)
    try:
        tree = parser.operation(0, 0)
        if parser.next.kind != "end":
            raise parser.expected("an operator")
        return tree
    except InputError as error:
        position = parser.next.position
        before = printable(re.sub(r"\s", " ", source[max(position - _CONTEXT, 0) : position]))
        after = printable(re.sub(r"\s", " ", source[position : position + _CONTEXT]))
        raise InputError(f"{error} at column {position + 1}\n  {before}{after}\n  {' ' * len(before)}^") from None


class _Parser:
    def __init__(self, source: str) -> None:
        self.tokens = [_Token(str(match.lastgroup), match[0], match.start()) for match in _TOKEN.finditer(source)]
        self.tokens.append(_Token("end", "", len(source)))
        self.index = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.index += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(repr(text))

    def expected(self, what: str) -> InputError:
        if self.next.text == "=":
            return InputError("write '==' to compare, not '='")
        return InputError(f"expected {what} but found {repr(self.next.text) if self.next.text else 'the end'}")

    def operation(self, loosest: int, depth: int) -> Node:
        left = self.operand(depth + 1)
        compared = False
        while _PRECEDENCE.get(sign := _SYNONYMS.get(self.next.text, self.next.text), -1) >= loosest:
            if compared and sign in _COMPARISONS:
                raise InputError("comparisons do not chain; join them with '&&'")
            compared = sign in _COMPARISONS
            self.index += 1
            if sign == "?":
                chosen = self.operation(0, depth + 1)
                self.expect(":")
                left = apply(sign, left, chosen, self.operation(0, depth + 1))
            else:
                left = apply(sign, left, self.operation(_PRECEDENCE[sign] + 1, depth + 1))
        return left

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise too_deep()
        kind, text, _ = self.next
        if self.accept("("):
            inner = self.operation(0, depth)
            self.expect(")")
            return inner
        if self.accept("not"):
            return apply("!", self.operation(_PRECEDENCE["=="], depth))
        if text in _UNARY:
            self.index += 1
            return apply(_UNARY[text], self.operand(depth + 1))
        if kind == "number" or text in _TRUTH:
            value = _TRUTH[text] if text in _TRUTH else _number(text)
            self.index += 1
            if self.next.text == ".":
                raise InputError("expressions hold integers only")
            return Node("number", (value,))
        if kind != "name":
            raise self.expected("a number, a name or '('")
        return self.call(depth) if self.tokens[self.index + 1].text == "(" else self.path(depth)

    def call(self, depth: int) -> Node:
        start, name = self.index, self.next.text
        self.index += 2
        operands: list[Node] = []
        while not self.accept(")"):
            if operands and not self.accept(","):
                raise self.expected("',' or ')'")
            if (
                name == "align_up"
                and operands
                and [token.text for token in self.tokens[self.index :][:2]] == ["to", "="]
            ):
                self.index += 2
            operands.append(self.operation(0, depth))
        end, self.index = self.index, start  # so that an error points at the name
        node = call(name, operands)
        self.index = end
        return node

    def path(self, depth: int) -> Node:
        node = Node("name", (self.next.text,))
        self.index += 1
        while True:
            if self.accept("["):
                node = apply("index", node, self.operation(0, depth))
                self.expect("]")
            elif self.accept("."):
                if self.next.kind != "name":
                    raise self.expected("a field's name")
                node = apply("field", node, self.next.text)
                self.index += 1
            else:
                return node


def _number(text: str) -> int:
    match = _NUMBER.fullmatch(re.sub("[_']", "", text.lower()))
    if not match:
        raise InputError(f"{text[:_CONTEXT]!r} is not a decimal number without leading zeros, or a 0x number")
    value = int(match[1], 0) << 10 * (" kmgt".index(match[2] or " "))
    if value >> 64:
        raise InputError(f"{text} does not fit in 64 bits")
    return value
