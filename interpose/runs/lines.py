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
_BYTES_FOR_AN_ENTRY = 150


class _Texts(dict[bytes, str]):
    """One argument's piece of the line, by the argument's bytes."""

    def __init__(self, lines: "Lines", field: formatting.Field) -> None:
        self._lines = lines
        self._field = field

    def __missing__(self, raw: bytes) -> str:
        lines, field = self._lines, self._field
        value = field.text(raw, lines.locate)
        text = "" if value is None else f" {field.name}={value}"
        lines.value_bytes += len(raw) + len(text) + _BYTES_FOR_AN_ENTRY
        if not self:
            lines.filled.setdefault(lines.process, []).append(self)
        self[raw] = text
        return text


class _Arguments(NamedTuple):
    cut: Callable[[bytes], tuple[bytes, ...]]
    texts: list[_Texts]


class Lines:
    process: ProcessFiles  # of the launch at hand

    def __init__(self) -> None:
        self.filled: dict[ProcessFiles, list[_Texts]] = {}
        self.value_bytes = 0
        self._time = 0
        self._forms: dict[object, tuple[str, _Arguments, str] | None] = {}
        self._arguments: dict[object, _Arguments] = {}
        self._versions: dict[ProcessFiles, int] = {}

    def locate(self, address: int) -> Allocation | None:
        return self.process.allocations.find(address, self._time)

    def line(self, launch: StoredLaunch) -> str:
        process = self.process = launch.process
        form, self._time, index = launch.split()
        try:
            parts = self._forms[process, form]
        except KeyError:
            parts = self._forms[process, form] = self._parts(launch)
        if parts is None or launch.sent:
            return launch.line()
        if (version := process.allocations.version_at(self._time)) != self._versions.get(process):
            self._versions[process] = version
            self._forget_values(process)
        if self.value_bytes > _VALUE_BYTES_KEPT:
            self._forget_all_values()
        heading, (cut, texts), notes = parts
        return f"#{index} {heading}{''.join(map(getitem, texts, cut(launch.data)))}{notes}"

    def _parts(self, launch: StoredLaunch) -> tuple[str, _Arguments, str] | None:
        """None for the rare launches whose line depends on more than their form and their values."""
        if len(self._forms) >= _FORMS_KEPT:
            self._forms.clear()
            self._arguments.clear()
            self._forget_all_values()
        logged = launch.record
        if launch.is_graph or logged.flags & _NOT_IN_RECORD or logged.argument_size >= record.ARGUMENT_LIMIT:
            return None
        described = launch.describe()
        layout = launch.process, logged.kernel, record.shape(launch.data)
        if layout not in self._arguments:
            self._arguments[layout] = self._arguments_of(described)
        return formatting.heading(described).partition(" ")[2], self._arguments[layout], launch.notes()

    def _arguments_of(self, launch: LaunchDescription) -> _Arguments:
        fields = formatting.fields(launch)
        first = record.LAUNCH.size
        # With the empty slices at the end, itemgetter gives a tuple however few arguments there are.
        places = [slice(first + field.start, first + field.start + len(field.raw)) for field in fields]
        return _Arguments(itemgetter(*places, slice(0), slice(0)), [_Texts(self, field) for field in fields])

    def _forget_values(self, process: ProcessFiles) -> None:
        for texts in self.filled.pop(process, ()):
            texts.clear()

    def _forget_all_values(self) -> None:
        for process in list(self.filled):
            self._forget_values(process)
        self.value_bytes = 0
