"""Follows a function's pointers back to where they came from: a parameter, a variable, or a value read from memory."""

from __future__ import annotations

from collections.abc import Callable

from interpose.instrument.module import Function, Instruction
from interpose.instrument.syntax import Typed, items, typed, words

_CASTS = ("addrspacecast", "bitcast", "freeze")
_SAME_POINTER = ("@llvm.ptrmask.", "@llvm.amdgcn.readfirstlane.", "@llvm.launder.", "@llvm.strip.")
MAKE_BUFFER = "@llvm.amdgcn.make.buffer.rsrc"


class Provenance:
    def __init__(self, function: Function) -> None:
        self.function = function

    def definition(self, pointer: Typed) -> Instruction | None:
        return self.function.definitions.get(pointer.value)

    def start(self, pointer: Typed) -> tuple[Typed, bool]:
        """The pointer before all offsets and casts, and whether those offsets are constants."""
        is_constant, seen = True, set()
        while pointer not in seen and (step := self._step(pointer)):  # unreachable code may have a circle
            seen.add(pointer)
            pointer, indexes = step
            is_constant &= not any(index.value.startswith("%") for index in indexes)
        return pointer, is_constant

    def _step(self, pointer: Typed) -> tuple[Typed, list[Typed]] | None:
        if pointer.value.startswith(("getelementptr ", "addrspacecast ", "bitcast ")):
            opcode, *_, inside = words(pointer.value)
            made: Instruction | None = Instruction(0, "", None, opcode, inside[1:-1])
        else:
            made = self.definition(pointer)
        if made and made.opcode == "getelementptr":
            indexes = [typed(words(each)) for each in items(made.rest)[2:] if not each.startswith("!")]
            return made.operand(1), indexes
        if made and (made.opcode in _CASTS or (made.call and made.call.name.startswith(_SAME_POINTER))):
            return (made.operand(0), []) if made.operand(0).space is not None else None
        return None

    def choices(self, start: Typed) -> list[Typed]:
        """What a phi or a select chooses from."""
        made = self.definition(start)
        if made and made.opcode == "phi":
            return [Typed(start.type, value) for value, _ in made.incoming]
        return [made.operand(1), made.operand(2)] if made and made.opcode == "select" else []

    def roots(self, pointer: Typed) -> list[Typed]:
        roots, seen, waiting = [], set(), [pointer]
        while waiting:
            start = self.start(waiting.pop())[0]
            if start.value not in seen:
                seen.add(start.value)
                waiting += (choices := self.choices(start))
                roots += [] if choices else [start]
        return roots


class Companions:
    """Gives each pointer a second value, which is made at its root and follows it through phis and selects."""

    def __init__(self, provenance: Provenance, kind: str, new_name: Callable[[], str], of_root: Callable[[Typed], str]):
        self._provenance = provenance
        self._type = kind
        self._new_name = new_name
        self._of_root = of_root
        self._known: dict[str, str] = {}
        self._unwritten: list[Typed] = []

    def of(self, pointer: Typed) -> str:
        name = self._name(pointer)
        while self._unwritten:
            self._write_choice(self._unwritten.pop())
        return name

    def _name(self, pointer: Typed) -> str:
        start = self._provenance.start(pointer)[0]
        if start.value not in self._known:
            is_choice = bool(self._provenance.choices(start))
            self._known[start.value] = self._new_name() if is_choice else self._of_root(start)
            self._unwritten += [start] * is_choice
        return self._known[start.value]

    def _write_choice(self, start: Typed) -> None:
        made, kind = self._provenance.function.definitions[start.value], self._type
        names = [self._name(choice) for choice in self._provenance.choices(start)]
        if made.opcode == "phi":
            pairs = (f"[ {name}, {block} ]" for name, (_, block) in zip(names, made.incoming, strict=True))
            operands = f"{kind} {', '.join(pairs)}"
        else:
            operands = f"{made.operand(0).plain}, {kind} {names[0]}, {kind} {names[1]}"
        made.after.append(f"{self._known[start.value]} = {made.opcode} {operands}")
