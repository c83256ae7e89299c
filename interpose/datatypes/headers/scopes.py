"""An index of what a header declares, by namespace and struct."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from interpose.datatypes.headers.declarators import TYPE_WORDS, Declarator, is_pointer_group, parse_declarators
from interpose.datatypes.headers.tokens import ATTRIBUTES, Token, spelled, split
from interpose.errors import InputError

_RECORD_KEYS = ("struct", "class", "union")
_ACCESS = ("public", "protected", "private")
_MACRO_NAME = re.compile(r"(__\w+|[A-Z_][A-Z0-9_]{3,})\(?")
_unnamed = count()


@dataclass(eq=False)
class Alias:
    declarator: Declarator
    scope: "Scope"


@dataclass(eq=False)
class Constant:
    value: list[Token]
    scope: "Scope"
    increment: int = 0  # an enumerator counts on from the last one with a value


@dataclass(eq=False)
class Enumeration:
    underlying: list[Token]
    scope: "Scope"


@dataclass(eq=False)
class Record:
    name: str
    is_union: bool
    body: Token
    bases: list[list[Token]]
    attributes: list[Token]
    outer: "Scope"
    template: list[list[Token]] = field(default_factory=list)
    doubt: str | None = None  # why it cannot be laid out


class Scope:
    def __init__(self, outer: "Scope | None", name: str, *, is_record: bool = False) -> None:
        self.outer = outer
        self.name = name
        self.is_record = is_record
        self.names: dict[str, Any] = {}  # a Scope, one of the classes above, or a template's argument
        self.used: list[Scope] = []  # base classes, and namespaces named by `using`
        self.members: list[Declarator] = []

    def own(self, name: str, seen: set["Scope"] | None = None) -> Any:
        if name in self.names:
            return self.names[name]
        seen = seen or set()
        seen.add(self)
        found = (scope.own(name, seen) for scope in self.used if scope not in seen)
        return next((entity for entity in found if entity is not None), None)

    def visible(self, name: str) -> Any:
        entity = self.own(name)
        return self.outer.visible(name) if entity is None and self.outer else entity

    def everything(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """What this namespace and those inside it declare, by qualified name."""
        for name, entity in self.names.items():
            yield prefix + name, entity
            if isinstance(entity, Scope):
                yield from entity.everything(f"{prefix}{name}::")

    def read(self, tokens: list[Token]) -> None:
        for statement, is_function in self._statements(tokens):
            if self.is_record and (virtual := next((token for token in statement if token.text == "virtual"), None)):
                raise virtual.error(f"{self.name} has virtual functions, so it cannot be a kernel's argument")
            if is_function or not statement:
                continue
            if self.is_record:
                self._declare(statement)
            else:
                with suppress(InputError):  # whatever needs it will report an unknown name
                    self._declare(statement)

    def _statements(self, tokens: list[Token]) -> Iterator[tuple[list[Token], bool]]:
        statement: list[Token] = []
        is_function = has_value = has_initializers = False
        for token in tokens:
            before = statement[-1] if statement else token
            ends = token.text == ";" or (token.text == ":" and before.text in _ACCESS)
            if token.text == "(" and len(statement) == 1 and not is_pointer_group(token) and self._is_macro(before):
                ends = True
            elif token.text == "operator" or (token.text == "(" and not has_value and not is_pointer_group(token)):
                is_function |= token.text == "operator" or _starts_parameters(statement)
            elif token.text in ("=", ":"):
                has_value = True
                has_initializers |= is_function and token.text == ":"
            elif token.text == "{":
                is_body = is_function and not (has_initializers and (before.is_name or before.text == "<"))
                ends = is_body or before.text == '"C"' or any(word.text == "namespace" for word in statement)
            if not ends or token.text == "{":
                statement.append(token)
            if ends:
                yield statement, is_function or token.text in ("(", ":")
                statement, is_function, has_value, has_initializers = [], False, False, False
        if statement and self.is_record:
            raise statement[-1].error(f"a semicolon is missing after {spelled(statement)!r}")
        yield statement, is_function

    def _is_macro(self, name: Token) -> bool:
        """Whether `name(...)` starts a statement as only a macro can. In a struct it might hide members."""
        if not name.is_name or name.text in (self.name, "static_assert", "_Static_assert", "operator", "decltype"):
            return False
        if self.is_record:
            raise name.error(f"the macro {name.text} in {self.name} is not defined in any file that was found")
        return True

    def _declare(self, statement: list[Token]) -> None:
        words = [token.text for token in statement]
        if words[-2:] == ['"C"', "{"]:
            self.read(statement[-1].inside)
        elif "namespace" in words:
            self._declare_namespace(statement, words.index("namespace"))
        elif words[0] == "using" and words[2:3] == ["="] and statement[3:]:
            self.names[words[1]] = Alias(parse_declarators(statement[3:])[0], self)
        elif words[0] == "using":
            if "::" in words and not self.is_record and (source := self._namespace_named(words[1:-2])):
                self.names[words[-1]] = source.own(words[-1])
        elif words[:2] == ["template", "<"]:
            if words[2:3] in (["struct"], ["class"], ["union"]) and "{" in words:
                self._define_type(statement[2:], split(statement[1].inside, ","))
        elif words[0] != "friend" and not (words[0] in (*_RECORD_KEYS, "enum") and _is_forward(words)):
            self._declare_names(self._define_type(statement, []))

    def _namespace_named(self, words: list[str]) -> "Scope | None":
        scope: Any = self
        for word in words:
            if word != "::" and isinstance(scope, Scope):
                scope = scope.visible(word)
        return scope if isinstance(scope, Scope) else None

    def _declare_namespace(self, statement: list[Token], start: int) -> None:
        path = [token.text for token in statement[start + 1 :] if token.is_name]
        if statement[-1].text == "{":
            scope = self
            for name in path if statement[0].text != "inline" else ():
                if not isinstance(scope.names.get(name), Scope):
                    scope.names[name] = Scope(scope, name)
                scope = scope.names[name]
            scope.read(statement[-1].inside)
        elif statement[0].text == "using" and (used := self._namespace_named(path)):
            self.used.append(used)

    def _define_type(self, statement: list[Token], template: list[list[Token]]) -> list[Token]:
        """Index the struct or enum that a statement defines. The statement is returned with a name in its place."""
        words = [token.text for token in statement]
        start = next((index for index, word in enumerate(words) if word in (*_RECORD_KEYS, "enum")), len(words))
        if "{" not in words[start:] or "=" in words[: words.index("{", start)]:
            return statement
        brace = end = words.index("{", start)
        while words[end + 1 : end + 2] and words[end + 1] in ATTRIBUTES:
            end += 1
        head, *bases = split(statement[start + 1 : brace], ":")
        names = [token.text for token in head if token.is_name and token.text not in (*_RECORD_KEYS, "final")]
        if len(names) > 1:
            if self.is_record:  # `struct A a{};`
                return statement
            raise head[0].error("a macro or a qualified name precedes the struct's name")
        hidden = f"$unnamed{next(_unnamed)}"
        name = names[0] if names else hidden
        entity: Record | Enumeration
        if words[start] == "enum":
            is_scoped = words[start + 1] in _RECORD_KEYS
            entity = self._enumeration(statement[brace], bases[0] if bases else [], is_scoped)
        else:
            attributes = [token for token in (*head, *statement[brace : end + 1]) if token.text in ATTRIBUTES]
            base_list = split(bases[0], ",") if bases else []
            entity = Record(name, words[start] == "union", statement[brace], base_list, attributes, self, template)
            if any(token.text == "<" for token in head):
                entity.doubt = f"{name} is a specialised template; declare a plain struct with its fields"
            if "typedef" not in words and _MACRO_NAME.fullmatch("".join(words[end + 1 :])):
                entity.doubt = (
                    f"{words[end + 1]} after {name} looks like a macro, and no file that was found defines it"
                )
        self.names[name] = self.names[hidden] = entity
        if not statement[end + 1 :] and (names or isinstance(entity, Enumeration)):
            return []
        return [*statement[:start], replace(statement[start], text=hidden), *statement[end + 1 :]]

    def _enumeration(self, body: Token, underlying: list[Token], is_scoped: bool) -> Enumeration:
        scope = Scope(self, "")
        last = Constant([replace(body, text="0", inside=[])], scope, -1)
        for piece in filter(None, split(body.inside, ",")):
            _, *value = split(piece, "=")
            last = Constant(value[0], scope) if value and value[0] else replace(last, increment=last.increment + 1)
            scope.names[piece[0].text] = last
        if is_scoped:
            return Enumeration(underlying or [replace(body, text="int", inside=[])], scope)
        self.names.update(scope.names)
        return Enumeration(underlying, scope)

    def _declare_names(self, statement: list[Token]) -> None:
        words = {token.text for token in statement}
        is_data = self.is_record and not words & {"static", "typedef"}
        if not statement or not (is_data or words & {"typedef", "const", "constexpr"}):
            return
        for declarator in parse_declarators(statement):
            if is_data:
                self.members.append(declarator)
            elif declarator.name and "typedef" in words:
                if spelled(declarator.specifiers[-1:]) != declarator.name:  # not `typedef struct A A`
                    self.names[declarator.name] = Alias(declarator, self)
            elif declarator.name and declarator.initializer:
                self.names[declarator.name] = Constant(declarator.initializer, self)


def _is_forward(words: list[str]) -> bool:
    head = words[: words.index(":")] if ":" in words else words
    return "{" not in words and len([word for word in head if word not in (*_RECORD_KEYS, "enum")]) == 1


def _starts_parameters(before: list[Token]) -> bool:
    """Whether a `(` after these tokens makes a function, as it does not in `int a ALIGN(8)` or `void (*f)(int)`."""
    if not before or is_pointer_group(before[-1]) or before[-1].text in ("decltype", "sizeof"):
        return False
    return not (_MACRO_NAME.fullmatch(before[-1].text) and len(before) > 2 and before[-2].text not in TYPE_WORDS)
