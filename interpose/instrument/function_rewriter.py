"""Puts a check before each memory access of one function."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container

from interpose.binaries import demangle
from interpose.caching import cached_property
from interpose.instrument import syntax
from interpose.instrument.accesses import Access, Unknown, accesses
from interpose.instrument.contents import FIRST_PARAMETER_ROW, NULL_ROW, UNKNOWN_ROW, Contents, Site
from interpose.instrument.module import Function, Instruction, Module, at_line
from interpose.instrument.provenance import MAKE_BUFFER, Companions, Provenance
from interpose.instrument.syntax import BUFFER, CONSTANT, FLAT, GLOBAL, LDS, PRIVATE, Typed

_LOG = Typed("ptr addrspace(1)", "%interpose.log")
_OBJECT = "<2 x i64>"
_SINK_SIZE, _PRIVATE_SINK_SIZE = 1024, 16
_USERS_ASKED = 4
_CHECKED_SPACES = (FLAT, GLOBAL, LDS, CONSTANT, PRIVATE)
_RUNTIME_MEMORY = re.compile(r"@llvm\.amdgcn\.(dispatch|implicitarg|queue|kernarg\.segment)\.ptr")
_BY_VALUE = re.compile(r"by(?:ref|val)\((.*)\)")
# Triton gives every buffer this size, and switches a lane off with this offset. Only its compiler indexes its LDS.
_TRITON_BUFFER_SIZE, _LANE_OFF, _TRITON_LDS = "2147483646", "-2147483648", "@global_smem"


def readable(name: str) -> str:
    return demangle(syntax.unescaped(name[1:]))


class FunctionRewriter:
    """It adds no basic block. The back end fuses a multiplication with an addition only within one block, so a new
    branch could change the last bit of a result."""

    def __init__(self, module: Module, function: Function, rewritten: Container[str], contents: Contents) -> None:
        self.unchecked: list[str] = []
        self._module = module
        self._function = function
        self._rewritten = rewritten
        self._contents = contents
        self._label = readable(function.head.name)
        self._parameters = {each.value: (position, each) for position, each in enumerate(function.head.values)}
        self._skips_lds = _TRITON_LDS in module.definitions
        self._numbers = itertools.count()
        self._provenance = Provenance(function)
        self._objects = Companions(self._provenance, _OBJECT, self._new_name, self._object_of_root)
        self._buffer_starts = Companions(self._provenance, "i64", self._new_name, self._buffer_start)

    def rewrite(self) -> None:
        """A kernel gets the log as its last parameter. Another function also gets the object behind each pointer."""
        for instruction in self._function.body:
            with at_line(instruction.line):
                self._rewrite(instruction)
        head = self._function.head
        pointers = [] if self._function.is_kernel else [at for at, each in enumerate(head.values) if _is_followed(each)]
        head.values.extend([*(Typed(_OBJECT, f"%interpose.object.{position}") for position in pointers), _LOG])

    def _rewrite(self, instruction: Instruction) -> None:
        call = instruction.call
        if call and call.name in self._rewritten:
            objects = [Typed(_OBJECT, self._objects.of(each)) for each in call.values if _is_followed(each)]
            instruction.add_arguments([*objects, _LOG])
        elif call and call.name in self._module.functions:
            self._leave(instruction, f"a call of {readable(call.name)}, which can also be reached through a pointer")
        elif isinstance(found := accesses(instruction, self._module.structs), Unknown):
            spaces = {each.space for each in call.values} - {None} if call else set()
            if not (self._skips_lds and spaces == {LDS} and "tensor" not in found.what):
                self._leave(instruction, found.what)
        else:
            for access, pointer in [(each, instruction.operand(each.pointer)) for each in found]:
                self._check(instruction, access, pointer)

    def _leave(self, instruction: Instruction, what: str) -> None:
        places = self._module.places(instruction.location)
        self.unchecked.append(f"{what} at {places[0]}" if places else f"{what} in {self._label}")

    def _check(self, instruction: Instruction, access: Access, pointer: Typed) -> None:
        if access.offset is not None:
            self._check_buffer(instruction, access, pointer, access.offset)
        elif pointer.space not in _CHECKED_SPACES:
            self._leave(instruction, f"an access through {pointer.type}")
        elif self._cannot_be_bad(pointer, access):
            return
        elif access.mask is not None:
            self._check_masked(instruction, access, pointer, access.mask)
        else:
            self._check_plain(instruction, access, pointer)

    def _cannot_be_bad(self, pointer: Typed, access: Access) -> bool:
        """The runtime's own structures, a whole variable, and the fields of a struct in an argument or on the stack."""
        start, is_constant = self._provenance.start(pointer)
        made = self._provenance.definition(start)
        if (self._skips_lds and pointer.space == LDS) or (made and made.call and _RUNTIME_MEMORY.match(made.call.name)):
            return True
        if access.size is None:
            return False
        if variable := self._module.variable(pointer.value):
            return access.size <= self._size_of(variable.type)
        return is_constant and bool((made and made.opcode == "alloca") or self._passed_by_value(start))

    def _check_plain(self, instruction: Instruction, access: Access, pointer: Typed) -> None:
        lines = instruction.before
        size = str(access.size)
        if access.size is None:
            size = self._widened(lines, instruction.operand(access.length or 0))
        drop = self._ask(instruction, access, self._objects.of(pointer), self._address(lines, pointer), size)
        if pointer.space == LDS:  # the hardware drops what is outside a block's share of it
            return
        if access.size is not None and access.size <= _sink_size(pointer):
            self._replace_if(instruction, drop, access.pointer, self._sink(lines, access, pointer))
        elif access.length is not None:
            self._replace_if(instruction, drop, access.length, "0")

    def _sink(self, lines: list[str], access: Access, pointer: Typed) -> str:
        """Where a dropped access goes. Reads have a place of their own, which stays zero."""
        offset = 0 if access.kind == "read" else _sink_size(pointer)
        if pointer.space == PRIVATE:
            return self._emit(lines, f"getelementptr i8, {self._private_sinks}, i32 {offset}")
        sink = self._emit(lines, f"getelementptr i8, {_LOG}, i64 {offset}")
        return self._cast(lines, _LOG._replace(value=sink), pointer.type)

    @cached_property
    def _private_sinks(self) -> Typed:
        lines, kind = self._function.prologue, f"[{2 * _PRIVATE_SINK_SIZE} x i8]"
        sinks = Typed("ptr addrspace(5)", self._emit(lines, f"alloca {kind}, align 16, addrspace(5)"))
        lines.append(f"store {kind} zeroinitializer, {sinks}, align 16")
        return sinks

    def _check_masked(self, instruction: Instruction, access: Access, pointer: Typed, position: int) -> None:
        lines, mask = instruction.before, instruction.operand(position)
        start, kept = self._address(lines, pointer), mask.value
        for index in range(syntax.elements(mask.type)[0]):
            is_on = self._emit(lines, f"extractelement {mask.plain}, i32 {index}")
            size = self._emit(lines, f"select i1 {is_on}, i64 {access.size}, i64 0")
            address = self._emit(lines, f"add i64 {start}, {index * (access.size or 0)}")
            drop = self._ask(instruction, access, self._objects.of(pointer), address, size)
            stays_on = self._emit(lines, f"select i1 {drop}, i1 false, i1 {is_on}")
            kept = self._emit(lines, f"insertelement {mask.type} {kept}, i1 {stays_on}, i32 {index}")
        instruction.replace(position, kept)

    def _check_buffer(self, instruction: Instruction, access: Access, resource: Typed, position: int) -> None:
        """The hardware skips a negative offset as it does a lane that is off. But the author meant an access."""
        if not all(map(self._buffer_base, self._provenance.roots(resource))):
            self._leave(instruction, "a buffer instruction with a descriptor that is not Triton's")
            return
        lines, offset = instruction.before, instruction.operand(position)
        in_wave = self._widened(lines, instruction.operand(position + 1))
        address = self._emit(lines, f"add i64 {self._buffer_starts.of(resource)}, {in_wave}")
        address = self._emit(lines, f"add i64 {address}, {self._emit(lines, f'sext {offset.plain} to i64')}")
        is_off = self._emit(lines, f"icmp eq {offset.plain}, {_LANE_OFF}")
        size = self._emit(lines, f"select i1 {is_off}, i64 0, i64 {access.size}")
        drop = self._ask(instruction, access, self._objects.of(resource), address, size)
        self._replace_if(instruction, drop, position, _LANE_OFF)

    def _ask(self, instruction: Instruction, access: Access, behind: str, address: str, size: str) -> str:
        """Call the check. Its result says whether to drop the access."""
        site = self._contents.site_number(self._site(instruction, access))
        arguments = f"{_LOG}, i32 {site}, {_OBJECT} {behind}, i64 {address}, i64 {size}"
        return self._emit(instruction.before, f"call i1 @interpose.check({arguments})")

    def _site(self, instruction: Instruction, access: Access) -> Site:
        """The optimiser drops the line of an access that it moves or merges. Its address or its use may have one."""
        near = [instruction, self._provenance.definition(instruction.operand(access.pointer))]
        user: Instruction | None = instruction
        for _ in range(_USERS_ASKED):
            near.append(user := user and self._function.first_users.get(user.result or ""))
        for each in filter(None, near):
            if self._module.fields(each.location).get("line", "0") != "0":
                return Site(access.kind, self._label, self._module.places(each.location), each is instruction)
        return Site(access.kind, self._label, (), False)

    def _replace_if(self, instruction: Instruction, condition: str, position: int, value: str) -> None:
        old = instruction.operand(position)
        choice = f"select i1 {condition}, {old.type} {value}, {old.plain}"
        instruction.replace(position, self._emit(instruction.before, choice))

    def _object_of_root(self, root: Typed) -> str:
        made = self._provenance.definition(root)
        if root.space == BUFFER:
            return self._objects.of(base) if (base := self._buffer_base(root)) else _in_row(UNKNOWN_ROW)
        if by_value := self._passed_by_value(root):
            return self._variable(self._function.prologue, root, "a struct argument", self._size_of(by_value))
        if root.value in self._parameters:
            position, parameter = self._parameters[root.value]
            if not _is_followed(parameter):
                return _in_row(UNKNOWN_ROW)
            if not self._function.is_kernel:
                return f"%interpose.object.{position}"
            return _in_row(FIRST_PARAMETER_ROW + position if root.space in (FLAT, GLOBAL, CONSTANT) else UNKNOWN_ROW)
        if variable := self._module.variable(root.value):
            size = None if variable.is_external else self._size_of(variable.type)
            if size is not None or variable.space == LDS:
                name = readable(root.value).rpartition(")::")[2]
                return self._variable(self._function.prologue, root, name, size)
        if made is None or root.space not in _CHECKED_SPACES:
            return _in_row(NULL_ROW if root.value == "null" else UNKNOWN_ROW)
        if made.opcode == "alloca" and not any(each.startswith("i") for each in made.operands[1:]):  # no count
            return self._variable(made.after, root, "a local array", self._size_of(made.first_type))
        return self._emit(made.after, f"call {_OBJECT} @interpose.find({_LOG}, i64 {self._address(made.after, root)})")

    def _variable(self, lines: list[str], pointer: Typed, name: str, size: int | None) -> str:
        row = _in_row(self._contents.variable_row(name, size, pointer.space or FLAT))
        return self._emit(lines, f"insertelement {_OBJECT} {row}, i64 {self._address(lines, pointer)}, i32 1")

    def _passed_by_value(self, root: Typed) -> str | None:
        attributes = self._parameters[root.value][1].attributes if root.value in self._parameters else ()
        return next((found[1] for each in attributes if (found := _BY_VALUE.fullmatch(each))), None)

    def _buffer_base(self, root: Typed) -> Typed | None:
        made = self._provenance.definition(root)
        if made and made.call and made.call.name.startswith(MAKE_BUFFER):
            return made.operand(0) if made.operand(2).value == _TRITON_BUFFER_SIZE else None
        return None

    def _buffer_start(self, root: Typed) -> str:
        made = self._function.definitions[root.value]
        return self._address(made.after, made.operand(0))

    def _address(self, lines: list[str], pointer: Typed) -> str:
        """As a flat pointer has it, so that all pointers into one object can be compared."""
        return self._emit(lines, f"ptrtoint ptr {self._cast(lines, pointer, 'ptr')} to i64")

    def _cast(self, lines: list[str], pointer: Typed, kind: str) -> str:
        return pointer.value if pointer.type == kind else self._emit(lines, f"addrspacecast {pointer.plain} to {kind}")

    def _widened(self, lines: list[str], number: Typed) -> str:
        return number.value if number.type == "i64" else self._emit(lines, f"zext {number.plain} to i64")

    def _size_of(self, kind: str) -> int:
        return syntax.layout(kind, self._module.structs)[0]

    def _emit(self, lines: list[str], instruction: str) -> str:
        lines.append(f"{(name := self._new_name())} = {instruction}")
        return name

    def _new_name(self) -> str:
        return f"%interpose.{next(self._numbers)}"


def _is_followed(value: Typed) -> bool:
    return value.space in _CHECKED_SPACES


def _sink_size(pointer: Typed) -> int:
    return _PRIVATE_SINK_SIZE if pointer.space == PRIVATE else _SINK_SIZE


def _in_row(row: int) -> str:
    return f"<i64 {row}, i64 0>"
