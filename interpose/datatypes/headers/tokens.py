"""Preprocessed source as a tree: brackets hold their contents, and attributes are reduced to what moves fields."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from interpose.errors import InputError

ALIGNED, PACKED, UNSUPPORTED = "@aligned", "@packed", "@unsupported"
ATTRIBUTES = (ALIGNED, PACKED, UNSUPPORTED)

_WORD = re.compile(r"""[A-Za-z_$][\w$]*|\d[\w.']*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|::|<<|[<=!]=|&&|\|\||->|\S""")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_PACK = re.compile(r'(?:#\s*pragma\s+|_Pragma\s*\(\s*"\s*)pack\s*\(([^)]*)\)(?:\s*"\s*\))?')
_OTHER_PRAGMA = re.compile(r'^\s*#.*|_Pragma\s*\(\s*"[^"]*"\s*\)')
_RESHAPING = ("vector_size", "ext_vector_type", "mode", "no_unique_address")
_DEFAULT_ALIGNMENT = "16"  # what a bare `aligned` means on x86-64 and aarch64


@dataclass
class Token:
    text: str
    place: str  # file and line; empty in a signature
    pack: int | None = None  # the #pragma pack in force
    inside: list["Token"] = field(default_factory=list)

    @property
    def is_name(self) -> bool:
        return self.text.replace("$", "_").isidentifier()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}" if self.place else cause)


def spelled(tokens: Sequence[Token]) -> str:
    text = ""
    for token in tokens:
        if token.text not in ATTRIBUTES:
            text += " " if text and re.match(r"[\w>*,]\w", text[-1] + token.text) else ""
            text += token.text + (spelled(token.inside) + _CLOSERS[token.text] if token.text in _CLOSERS else "")
    return text


def split(tokens: Sequence[Token], separator: str) -> list[list[Token]]:
    pieces: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def tokenize(lines: Iterable[tuple[str, str]]) -> list[Token]:
    """The tree of preprocessed lines, each given with its place."""
    open_groups = [Token("", "")]
    packs: list[int | None] = [None]
    for place, line in lines:
        for index, part in enumerate(_PACK.split(line)):
            if index % 2:
                _change_pack(packs, Token(part, place))
                continue
            for word in _WORD.findall(_OTHER_PRAGMA.sub("", part)):
                _add(open_groups, Token(word, place, packs[-1]))
    if len(open_groups) > 1:
        raise open_groups[-1].error(f"{open_groups[-1].text!r} is never closed")
    return _folded(open_groups[0].inside)


def _add(open_groups: list[Token], token: Token) -> None:
    if token.text in (")", "]", "}"):
        group = open_groups.pop()
        if _CLOSERS.get(group.text) != token.text:
            raise token.error(f"{token.text!r} closes nothing")
        group.inside = _folded(group.inside)
    else:
        open_groups[-1].inside.append(token)
        if token.text in ("(", "[", "{"):
            open_groups.append(token)


def _change_pack(packs: list[int | None], pragma: Token) -> None:
    words = [word.strip() for word in pragma.text.split(",")]
    if words[0] == "push":
        packs.append(packs[-1])
    elif words[0] == "pop":
        packs[:] = packs[:-1] or packs
    if words[-1] in ("", "1", "2", "4", "8", "16"):
        packs[-1] = int(words[-1]) if words[-1] else None
    elif words[-1] not in ("push", "pop"):
        raise pragma.error(f"cannot follow '#pragma pack({pragma.text})'; give the alignment as a number")


def _folded(tokens: list[Token]) -> list[Token]:
    """Group template arguments, and reduce attributes. A `<` that opens no group gets a space, to tell it apart."""
    result: list[Token] = []
    angles: list[int] = []
    for token in tokens:
        before = result[-1] if result else Token("", "")
        if token.text == "<":
            token.text = "< "
            if before.is_name and before.text != "operator":
                angles.append(len(result))
        elif token.text == ">" and angles:
            start = angles.pop()
            result[start:] = [replace(result[start], text="<", inside=result[start + 1 :])]
            continue
        elif token.text in (";", "{", "&&", "||", "?"):
            angles.clear()
        elif token.text == "(" and before.text in ("alignas", "_Alignas", "__align__"):
            result[-1] = replace(token, text=ALIGNED)
            continue
        elif token.text == "(" and before.text in ("__attribute__", "__attribute", "__launch_bounds__"):
            result[-1:] = _attributes(token.inside[0].inside if token.inside else [])
            continue
        elif token.text == "[" and [inner.text for inner in token.inside] == ["["]:
            result += _attributes(token.inside[0].inside)
            continue
        result.append(token)
    return result


def _attributes(tokens: list[Token]) -> list[Token]:
    found = []
    for token, following in zip(tokens, [*tokens[1:], Token("", "")], strict=False):
        name = token.text.strip("_")
        if name == "packed":
            found.append(replace(token, text=PACKED))
        elif name == "aligned":
            value = following.inside if following.text == "(" else [replace(token, text=_DEFAULT_ALIGNMENT)]
            found.append(replace(token, text=ALIGNED, inside=value))
        elif name in _RESHAPING:
            found.append(replace(token, text=UNSUPPORTED, inside=[token]))
    return found
