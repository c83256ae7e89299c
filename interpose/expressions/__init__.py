"""Integer expressions for sizes, shapes and conditions."""

import json
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from interpose.errors import InputError
from interpose.expressions.tree import EvaluationError, Node, integer, too_deep

__all__ = ["EvaluationError", "Expression"]

MAX_LENGTH = 16384
_SHOWN_LENGTH = 80


class Expression:
    """Text, an integer, or PyPTO's JSON form. It is parsed at once; names are looked up when it is evaluated."""

    def __init__(self, source: str | int | list[Any]) -> None:
        self.source = source = int(source) if isinstance(source, Integral) and not isinstance(source, int) else source
        try:
            self._tree = _parse(source)
        except RecursionError:  # from json, given thousands of nested lists
            raise too_deep() from None

    def evaluate(self, scope: Mapping[str, object]) -> int:
        try:
            return integer(self._tree, scope)
        except EvaluationError as error:
            text = str(self)
            shown = text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."
            raise EvaluationError(f"cannot evaluate {shown!r}: {error}") from None

    def __str__(self) -> str:
        return self.source if isinstance(self.source, str) else json.dumps(self.source)

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._tree == other._tree

    def __hash__(self) -> int:
        return hash(self._tree)


def _parse(source: object) -> Node:
    from interpose.expressions.json_parser import parse_json
    from interpose.expressions.text_parser import parse_text

    if not isinstance(source, str | int | list):
        raise InputError(f"an expression is a string or an integer, not {source!r}")
    text = source if isinstance(source, str) else json.dumps(source, default=str)
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if not text.lstrip().startswith("["):
        return parse_text(text)
    try:
        return parse_json(json.loads(text))
    except ValueError as error:
        raise InputError(f"an expression that starts with '[' must be PyPTO's JSON form: {error}") from None
