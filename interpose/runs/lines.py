"""The lines of a long trace. They are those of `StoredLaunch.line`, but each piece of text is worked out only once."""

from collections.abc import Callable
from operator import getitem, itemgetter
from typing import NamedTuple

from interpose.model import formatting, record
from interpose.model.description import LaunchDescription
from interpose.model.memory import Allocation
from interpose.runs.launch import StoredLaunch
from interpose.runs.process_files import ProcessFiles

_NOT_IN_RECORD = record.ARGUMENTS_ON_DEVICE | record.ARGUMENTS_UNKNOWN | record.NAME_INLINE
_FORMS_KEPT = 8192
_VALUE_BYTES_KEPT = 2 << 20
_BYTES_FOR_AN_ENTRY = 200


class _Texts(dict[bytes, str]):
    """One argument's piece of the line, by the argument's bytes."""

    def __init__(self, field: formatting.Field, values: "_Values") -> None:
        self._name, self._text, self._values = field.name, field.text, values

    def __missing__(self, raw: bytes) -> str:
        values = self._values
        if not self:
            values.filled.append(self)
        value = self._text(raw, values.locate)
        text = self[raw] = "" if value is None else f" {self._name}={value}"
        values.room -= len(raw) + _BYTES_FOR_AN_ENTRY
        return text


class _Values:
    """The texts of one process's values. They hold until its allocations change, or they fill their room."""

    def __init__(self, process: ProcessFiles, room: int) -> None:
        self._allocations = process.allocations
        self._whole_room = room
        self.filled: list[_Texts] = []
        self.start_afresh(0)

    def start_afresh(self, time: int) -> None:
        while self.filled:
            self.filled.pop().clear()
        self.room = self._whole_room
        self.start, self.end = self._allocations.unchanged_during(time)

    def locate(self, address: int) -> Allocation | None:
        return self._allocations.find(address, self.start)


class _Arguments(NamedTuple):
    cut: Callable[[bytes], tuple[bytes, ...]]
    texts: list[_Texts]
    values: _Values


_Parts = tuple[str, _Arguments, str]  # the heading after the index, the arguments, and the notes


class Lines:
    def __init__(self, process_count: int) -> None:
        self._room_for_each = _VALUE_BYTES_KEPT // process_count
        self._seen_once: set[object] = set()
        self._forms: dict[object, _Parts | None] = {}
        self._arguments: dict[object, _Arguments] = {}
        self._values: dict[ProcessFiles, _Values] = {}

    def line(self, launch: StoredLaunch) -> str:
        if launch.sent:  # its notes are not those of its form
            return launch.line()
        form, time, index = launch.split()
        try:
            parts = self._forms[form]
        except KeyError:
            parts = self._learn(form, launch)
        if parts is None:
            return launch.line()
        heading, (cut, texts, values), notes = parts
        if not values.start <= time < values.end or values.room < 0:
            values.start_afresh(time)
        return f"#{index} {heading}{''.join(map(getitem, texts, cut(launch.data)))}{notes}"

    def _learn(self, form: object, launch: StoredLaunch) -> _Parts | None:
        """Only from a form's second launch, since that costs more than one line. In a very large job few come back."""
        if form not in self._seen_once:
            if len(self._seen_once) >= _FORMS_KEPT:
                for table in self._seen_once, self._forms, self._arguments, self._values:
                    table.clear()
            self._seen_once.add(form)
            return None
        parts = self._forms[form] = self._parts(launch)
        return parts

    def _parts(self, launch: StoredLaunch) -> _Parts | None:
        """None for the rare launches whose line depends on more than their form and their values."""
        logged = launch.record
        if launch.is_graph or logged.flags & _NOT_IN_RECORD or logged.argument_size >= record.ARGUMENT_LIMIT:
            return None
        described = launch.describe()
        layout = (
            launch.process,
            logged.kernel,
            record.shape(launch.data),
            described.tiling and len(described.tiling.data),
        )
        if layout not in self._arguments:
            self._arguments[layout] = self._arguments_of(launch.process, described)
        return formatting.heading(described).partition(" ")[2], self._arguments[layout], launch.notes()

    def _arguments_of(self, process: ProcessFiles, launch: LaunchDescription) -> _Arguments:
        if process not in self._values:
            self._values[process] = _Values(process, self._room_for_each)
        fields, values, first = formatting.fields(launch), self._values[process], record.LAUNCH.size
        places = [slice(first + field.start, first + field.start + len(field.raw)) for field in fields]
        # With the empty slices at the end, itemgetter gives a tuple however few arguments there are.
        return _Arguments(itemgetter(*places, slice(0), slice(0)), [_Texts(field, values) for field in fields], values)
