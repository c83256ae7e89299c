"""Reads as much C++ as the layout of plain structs needs.

Declarations are indexed first and understood only when asked for, so code that we cannot read matters only if the
wanted struct depends on it. A member that we cannot read is always an error, never skipped.
"""

from dataclasses import replace
from pathlib import Path

from interpose.datatypes.headers.declarators import parse_declarators
from interpose.datatypes.headers.placement import Type
from interpose.datatypes.headers.preprocessor import Preprocessor
from interpose.datatypes.headers.resolver import Resolver
from interpose.datatypes.headers.scopes import Scope
from interpose.datatypes.headers.tokens import Token, spelled, split
from interpose.datatypes.layouts import Layout
from interpose.errors import InputError


class Header:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._preprocessor = Preprocessor()
        self._scope = Scope(None, "")
        if path is not None:
            self._scope.read(self._preprocessor.file(path))
        self._resolver = Resolver(self._scope, self._preprocessor.missing_includes)

    def struct(self, name: str) -> Layout:
        tokens = self._preprocessor.text(name, str(self._path))
        if not tokens:
            raise InputError("the struct's name is empty")
        kind = self._resolver.type_named(tokens, self._scope)
        if not isinstance(kind.element, Layout) or kind.shape:
            raise InputError(f"{self._path}: {name} is not a struct")
        return replace(kind.element, name=name)

    def parameters(self, signature: str) -> list[tuple[str | None, str, Type]]:
        """Each parameter's name, its type as written, and that type."""
        tokens = _parameter_list(self._preprocessor.text(signature, ""))
        parameters: list[tuple[str | None, str, Type]] = []
        for piece in split(tokens, ",") if spelled(tokens) not in ("", "void") else ():
            if not piece:
                raise InputError("the signature has a comma too many")
            (declarator,) = parse_declarators(piece)
            if declarator.is_reference or declarator.width:
                raise piece[0].error(f"a kernel cannot take {spelled(piece)!r}")
            if declarator.lengths:  # an array parameter is a pointer
                declarator = replace(declarator, pointers=declarator.pointers + 1, lengths=[])
            kind = self._resolver.type_of(declarator, self._scope)
            if kind.shape:
                kind = Type.pointer(kind.element if isinstance(kind.element, str) and not kind.is_pointer else None)
            if declarator.name and any(declarator.name == name for name, _, _ in parameters):
                raise piece[0].error(f"two parameters are named {declarator.name}")
            parameters.append((declarator.name, spelled(declarator.specifiers) + "*" * declarator.pointers, kind))
        return parameters


def _parameter_list(tokens: list[Token]) -> list[Token]:
    """The last list in parentheses; the function's name, or all but the parameters, may be left out."""
    for token in reversed(tokens):
        if token.text == "(":
            return token.inside
    return tokens
