"""Takes apart a declaration such as `const uint32_t *a[4], b = 0`."""

from collections.abc import Sequence
from dataclasses import dataclass

from interpose.datatypes.headers.tokens import ATTRIBUTES, Token, spelled, split

TYPE_WORDS = {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"}
QUALIFIERS = {
    *("const", "volatile", "mutable", "static", "constexpr", "inline", "extern", "typedef", "typename"),
    *("struct", "class", "union", "enum", "restrict", "__restrict", "__restrict__", "__gm__", "__ubuf__"),
}


@dataclass
class Declarator:
    start: Token
    specifiers: list[Token]
    name: str | None
    pointers: int
    is_reference: bool
    lengths: list[Token]
    width: list[Token]
    initializer: list[Token]
    attributes: list[Token]


def parse_declarators(tokens: Sequence[Token]) -> list[Declarator]:
    """One for each name that is declared. A type without a name gives one as well."""
    end = _end_of_specifiers(tokens)
    specifiers = list(tokens[:end])
    if all(token.text in QUALIFIERS or token.text in ATTRIBUTES for token in specifiers):
        raise tokens[0].error(f"expected a type in {spelled(tokens)!r}")
    return [_declarator(tokens, specifiers, piece) for piece in split(tokens[end:], ",")]


def _end_of_specifiers(tokens: Sequence[Token]) -> int:
    has_type = False
    for index, token in enumerate(tokens):
        if token.text == "::":
            has_type = False
        elif token.text in TYPE_WORDS or (token.is_name and token.text not in QUALIFIERS and not has_type):
            has_type = True
        elif token.text not in QUALIFIERS and token.text not in ATTRIBUTES and token.text != "<":
            return index
    return len(tokens)


def _declarator(whole: Sequence[Token], specifiers: list[Token], piece: list[Token]) -> Declarator:
    attributes = [token for token in (*specifiers, *piece) if token.text in ATTRIBUTES]
    result = Declarator(whole[0], specifiers, None, 0, False, [], [], [], attributes)
    rest = [token for token in piece if token.text not in ATTRIBUTES and token.text not in QUALIFIERS]
    while rest:
        token = rest.pop(0)
        if token.text in ("*", "&") and result.name is None:
            result.pointers += 1
            result.is_reference |= token.text == "&"
        elif token.is_name and result.name is None:
            result.name = token.text
        elif is_pointer_group(token) and result.name is None:
            result.pointers += 1  # with the star inside: what it points to is no plain element
            rest = [*token.inside, *(after for after in rest if after.text not in ("(", "["))]
        elif token.text == "[":
            result.lengths.append(token)
        elif token.text == ":" and rest:
            result.width, rest = split(rest, "=")[0], []
        elif token.text in ("=", "{"):
            value = rest if token.text == "=" else [token]
            result.initializer, rest = value[0].inside if value and value[0].text == "{" else value, []
        else:
            raise token.error(f"cannot read {spelled(whole)!r}; is a comma, a semicolon or a #define missing?")
    return result


def is_pointer_group(token: Token) -> bool:
    """The `(*name)` of a pointer to a function or array."""
    return token.text == "(" and bool(token.inside) and token.inside[0].text == "*"
