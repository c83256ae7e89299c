"""Works out the types and constants that a struct or a signature depends on."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

from interpose.datatypes import dtypes
from interpose.datatypes.headers.declarators import QUALIFIERS, TYPE_WORDS, Declarator, parse_declarators
from interpose.datatypes.headers.placement import Member, Type, place
from interpose.datatypes.headers.scopes import Alias, Constant, Enumeration, Record, Scope
from interpose.datatypes.headers.sdk import Sdk
from interpose.datatypes.headers.tokens import ALIGNED, ATTRIBUTES, PACKED, UNSUPPORTED, Token, spelled, split
from interpose.datatypes.layouts import Field, Layout
from interpose.errors import InputError
from interpose.expressions import Expression
from interpose.suggestions import suggestion

_VECTOR = re.compile(r"(?:\w+?([1-4])|HIP_vector_type<.*, ?([1-4])u?>)")
_MAX_ALIGNMENT = 4096
MAX_TEMPLATE_INSTANCES = 500


class UnknownName(InputError):
    """No file that was found declares a name."""


class Resolver:
    def __init__(self, root: Scope, missing_includes: Sequence[str]) -> None:
        self._root = root
        self._missing_includes = missing_includes
        self._bodies: dict[tuple[Record, tuple[Type | int, ...]], Scope] = {}
        self._known: dict[Scope | Constant | Alias, Any] = {}
        self._sdk = Sdk()
        self._instances = 0

    def type_named(self, tokens: Sequence[Token], scope: Scope) -> Type:
        declarators = parse_declarators(tokens)
        if declarators[1:] or declarators[0].name:
            raise tokens[0].error(f"{spelled(tokens)!r} is not a type")
        return self.type_of(declarators[0], scope)

    def type_of(self, declarator: Declarator, scope: Scope) -> Type:
        if declarator.pointers == 1:
            to_const = any(token.text == "const" for token in declarator.specifiers)
            kind = Type.pointer(self._pointee(declarator.specifiers, scope), to_const)
        elif declarator.pointers:
            kind = Type.pointer(None)
        else:
            kind = self._specified(declarator.specifiers, scope)
        self._alignment(declarator.attributes, scope)  # refuses those that change the type
        lengths = tuple(self.constant(group.inside, scope) if group.inside else 0 for group in declarator.lengths)
        if min(lengths, default=0) < 0:
            raise declarator.start.error(f"{declarator.name} has a negative length")
        return replace(kind, shape=lengths + kind.shape)

    def _pointee(self, specifiers: Sequence[Token], scope: Scope) -> str | None:
        words = [token for token in specifiers if token.text not in QUALIFIERS]
        try:
            entity = self._find(words, scope)
        except InputError:
            entity = None
        if isinstance(entity, Alias) and not entity.declarator.pointers:
            return self._pointee(entity.declarator.specifiers, entity.scope)
        if isinstance(entity, Type) and isinstance(entity.element, str) and not entity.is_pointer:
            return entity.element
        return dtypes.of_c_type(spelled(specifiers).replace("typedef ", "") + "*")

    def _specified(self, specifiers: Sequence[Token], scope: Scope) -> Type:
        words = [token for token in specifiers if token.text not in QUALIFIERS and token.text not in ATTRIBUTES]
        entity = self._find(words, scope) or self._built_in(words, scope) or self._entity(words, scope)
        if isinstance(entity, Alias):
            if entity not in self._known:
                kind = self.type_of(entity.declarator, entity.scope)
                alignment = self._alignment(entity.declarator.attributes, entity.scope)
                self._known[entity] = replace(kind, alignment=alignment or kind.alignment)
            entity = self._known[entity]
        if isinstance(entity, Enumeration):
            return self._underlying(entity)
        if isinstance(entity, Record):
            return Type.of(self._layout(entity, self._body(entity, words[-1], scope)))
        if isinstance(entity, Type):
            return entity
        raise words[0].error(f"{spelled(words)} is not a type")

    def _underlying(self, enumeration: Enumeration) -> Type:
        if enumeration.underlying:
            return self.type_named(enumeration.underlying, enumeration.scope)
        values = [0]
        for name in enumeration.scope.names:
            with suppress(UnknownName):  # a value from an SDK's header, which will be small
                values.append(self._value([Token(name, "")], enumeration.scope))
        if min(values) >= 0:
            return Type.of("uint64" if max(values) >> 32 else "uint32")
        return Type.of("int64" if max(*values, ~min(values)) >> 31 else "int32")

    def _built_in(self, words: Sequence[Token], scope: Scope) -> Type | None:
        name = spelled(words)
        if name in ("GM_ADDR", "hipDeviceptr_t", "hipStream_t", "aclrtStream"):
            return Type.pointer(None)
        if name == "dim3":
            return _vector(name, "uint32", 3)
        if re.match(r"(std::)?array<", name) and len(arguments := split(words[-1].inside, ",")) == 2 and all(arguments):
            item = self.type_named(arguments[0], scope)
            return replace(item, shape=(self.constant(arguments[1], scope), *item.shape))
        dtype = dtypes.of_c_type(name)
        if dtype is None or name.rpartition("::")[2] in dtypes.C_NAMES or TYPE_WORDS.issuperset(name.split()):
            return Type.of(dtype) if dtype else None
        vector = _VECTOR.fullmatch(name)
        return _vector(name, dtype, int(vector[1] or vector[2])) if vector else None

    def _entity(self, words: Sequence[Token], scope: Scope) -> Any:
        entity = self._find(words, scope)
        if entity is None and (entity := self._sdk.record(spelled(words))) is None:
            raise self._unknown(words, scope)
        return entity

    def _unknown(self, words: Sequence[Token], scope: Scope) -> UnknownName:
        name, hint = spelled(words), ""
        if not scope.is_record:  # a compiler has checked the names in a struct, so a similar one would mislead
            declared = (full for full, found in self._root.everything() if not isinstance(found, Scope))
            hint = suggestion(name, [full.rpartition("::")[2] for full in declared if "$" not in full])
        advice = "" if hint.endswith("?") else self._sdk.advice(name, self._missing_includes)
        hint = hint or "; give a header that declares it"
        if self._missing_includes:
            hint += f" (includes not found: {', '.join(self._missing_includes)}; "
            hint += "if one declares it, #include that file by its full path)"
        return UnknownName(str(words[0].error(f"{name} is not declared{hint}{advice}")))

    def _find(self, words: Sequence[Token], scope: Scope) -> Any:
        """What a name such as `a::b<4>::c` stands for in the user's files, or None."""
        parts = split(words, "::")
        entity = self._root if not parts[0] else self._unqualified(parts[0], scope)
        for before, part in pairwise(parts):
            while isinstance(entity, Alias):
                before, scope = entity.declarator.specifiers, entity.scope
                entity = self._find([token for token in before if token.text not in QUALIFIERS], scope)
            if isinstance(entity, Record):
                entity = self._body(entity, before[-1], scope)
            inner = entity.scope if isinstance(entity, Enumeration) else entity
            entity = inner.own(part[0].text) if isinstance(inner, Scope) and part else None
        return entity

    def _unqualified(self, part: Sequence[Token], scope: Scope) -> Any:
        """As in C++; failing that, the only such name in any namespace, since users leave namespaces out."""
        name = part[0].text
        if (entity := scope.visible(name)) is not None or name in dtypes.C_NAMES:
            return entity
        found = {full: entity for full, entity in self._root.everything() if full.endswith(f"::{name}")}
        if len({id(entity) for entity in found.values()}) > 1:
            raise part[0].error(f"{name} can mean {' or '.join(found)}; write the namespace too")
        return next(iter(found.values()), None)

    def _body(self, record: Record, last: Token, scope: Scope) -> Scope:
        """A struct's own scope. last is the end of its name, with the arguments if it is a template."""
        if record.doubt:
            raise record.body.error(record.doubt)
        given = split(last.inside, ",") if last.inside else []
        body = Scope(record.outer, record.name, is_record=True)
        for index, parameter in enumerate(record.template):
            head, *default = split(parameter, "=")
            tokens, where = (given[index], scope) if given[index:] else (default[0] if default else [], body)
            if not tokens or not head or len(given) > len(record.template):
                raise last.error(f"{record.name} takes {len(record.template)} template arguments")
            is_type = head[0].text in ("typename", "class")
            body.names[head[-1].text] = self.type_named(tokens, where) if is_type else self.constant(tokens, where)
        key = (record, tuple(body.names.values()))
        if key not in self._bodies:
            self._instances += bool(record.template)
            if self._instances > MAX_TEMPLATE_INSTANCES:
                raise last.error(f"the header is past the limit of {MAX_TEMPLATE_INSTANCES} template instances")
            body.read(record.body.inside)
            self._bodies[key] = body
        return self._bodies[key]

    def _layout(self, record: Record, body: Scope) -> Layout:
        if body not in self._known:
            bases = [member for base in record.bases if (member := self._base(record, base, body))]
            members = bases + [self._member(record, declarator, body) for declarator in body.members]
            for base, following in zip(bases, [*members[1:], None], strict=False):
                _check_tail(record, base, following)
            name = "struct" if record.name.startswith("$") else record.name
            alignment = self._alignment(record.attributes, record.outer) or 1
            self._known[body] = place(name, members, record.is_union, alignment)
        layout: Layout = self._known[body]
        return layout

    def _base(self, record: Record, tokens: list[Token], body: Scope) -> Member | None:
        words = [token for token in tokens if token.text not in ("public", "protected", "private")]
        if not words or words[0].text == "virtual":
            raise record.body.error(f"{record.name} has a virtual base, so it cannot be a kernel's argument")
        kind = self.type_named(words, body)
        if isinstance(base := self._entity(words, body), Record):
            body.used.append(self._body(base, words[-1], body))
        if not isinstance(kind.element, Layout):
            raise words[0].error(f"{spelled(words)} is not a struct")
        return (
            Member(None, kind, min(kind.alignment, record.body.pack or _MAX_ALIGNMENT)) if kind.element.fields else None
        )

    def _member(self, record: Record, declarator: Declarator, body: Scope) -> Member:
        kind = self.type_of(declarator, body)
        is_packed = any(token.text == PACKED for token in (*record.attributes, *declarator.attributes))
        asked = self._alignment(declarator.attributes, body) or 1
        alignment = min(max(1 if is_packed else kind.alignment, asked), record.body.pack or _MAX_ALIGNMENT)
        if not declarator.width:
            if declarator.name is None and not declarator.specifiers[-1].text.startswith("$"):
                raise declarator.start.error(f"cannot read {spelled(declarator.specifiers)!r}; is a #define missing?")
            return Member(declarator.name, kind, alignment)
        width = self.constant(declarator.width, body)
        if kind.shape or not isinstance(kind.element, str) or not bool(declarator.name) <= width <= kind.size * 8:
            raise declarator.start.error(f"{declarator.name} is not a valid bit-field")
        if alignment != kind.size or is_packed or (record.body.pack and kind.size > 1):
            raise declarator.start.error("bit-fields in packed structs are not supported; declare whole bytes instead")
        return Member(declarator.name, kind, alignment, width)

    def _alignment(self, attributes: Sequence[Token], scope: Scope) -> int | None:
        alignments = []
        for attribute in attributes:
            if attribute.text == UNSUPPORTED:
                raise attribute.error(f"the attribute {spelled(attribute.inside)} is not supported")
            if attribute.text == ALIGNED:
                kind = self._type_if_any(attribute.inside, scope)
                value = kind.alignment if kind else self.constant(attribute.inside or [attribute], scope)
                if value & value - 1 or not 0 <= value <= _MAX_ALIGNMENT:
                    raise attribute.error(f"{value} is not an alignment: a power of two up to {_MAX_ALIGNMENT}")
                alignments.append(value)
        return max(alignments, default=None)

    def _type_if_any(self, tokens: Sequence[Token], scope: Scope) -> Type | None:
        try:
            return self.type_named(tokens, scope) if tokens else None
        except InputError:
            return None

    def constant(self, tokens: Sequence[Token], scope: Scope) -> int:
        text = self._arithmetic(tokens, scope)
        try:
            return Expression(text).evaluate({})
        except InputError as error:
            raise tokens[0].error(f"cannot compute {spelled(tokens)!r}: {str(error).splitlines()[0]}") from None

    def _arithmetic(self, tokens: Sequence[Token], scope: Scope) -> str:
        """The expression with its names, sizes and casts worked out."""
        text = ""
        rest = list(tokens)
        while rest:
            words = [rest.pop(0)]
            while rest and (rest[0].text in ("::", "<") or words[-1].text == "::"):
                words.append(rest.pop(0))
            first = words[0]
            if first.text == "(":
                is_cast = rest and self._type_if_any(first.inside, scope)
                text += "" if is_cast else f"({self._arithmetic(first.inside, scope)})"
            elif not (first.is_name or first.text == "::") or first.text in ("true", "false"):
                text += str(int(first.text, 8)) if re.fullmatch("0[0-7]+", first.text) else first.text
            elif rest and rest[0].text == "(":
                text += self._call(words, rest.pop(0), scope)
            else:
                text += f"({self._value(words, scope)})"
        return text

    def _call(self, words: Sequence[Token], group: Token, scope: Scope) -> str:
        name = spelled(words).partition("<")[0].removeprefix("std::")
        if name in ("sizeof", "alignof") and group.inside:
            kind = self.type_named(group.inside, scope)
            return f"({kind.size if name == 'sizeof' else kind.alignment})"
        if name in ("min", "max", "static_cast") or self._type_if_any(words, scope):
            return f"{name if name in ('min', 'max') else ''}({self._arithmetic(group.inside, scope)})"
        raise group.error(f"cannot compute a call of {name}; write its value")

    def _value(self, words: Sequence[Token], scope: Scope) -> int:
        entity = self._entity(words, scope)
        if isinstance(entity, Constant):
            if entity not in self._known:
                self._known[entity] = self.constant(entity.value, entity.scope) + entity.increment
            entity = self._known[entity]
        if not isinstance(entity, int):
            raise words[0].error(f"{spelled(words)} is not a constant")
        return entity


def _vector(name: str, dtype: str, length: int) -> Type:
    size = dtypes.item_size(dtype)
    fields = tuple(Field(axis, index * size, dtype) for index, axis in enumerate("xyzw"[:length]))
    return Type.of(Layout(name, size * length, size if length == 3 else size * length, fields))


def _check_tail(record: Record, base: Member, following: Member | None) -> None:
    """Compilers put members into a base's tail padding or not, by rules on which they differ. Do not guess."""
    layout = base.type.element
    if following and isinstance(layout, Layout):
        end = max(field.offset + field.size for field in layout.fields)
        if end + -end % following.alignment < layout.size:
            raise record.body.error(
                f"compilers may put members of {record.name} into the padding at the end of {layout.name}; "
                "declare one struct with all the fields"
            )
