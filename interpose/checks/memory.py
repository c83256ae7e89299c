"""Runs an instrumented build in a kernel's place, and reports the accesses that leave their tensor."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import interpose
from interpose import Check, Launch, Use
from interpose.checks.memory_log import Build, Object, Record, Site, Table
from interpose.checks.memory_objects import Allocations, merged, table_of

_VERBS = {"read": "read", "write": "wrote", "atomic": "made an atomic access to"}
_LIBRARY = re.compile(r"/include/(hip|c\+\+)/|/lib/clang/|/triton/language/")
_MOST_NAMED = 5
_SPARE_ROWS = 1024  # a graph keeps its log, and more may be allocated before it runs


class MemoryCheck:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("dump", "code")
        self._given = _read_given(options)
        self._check = Check("memory", options, self._examine, sees_captures=True)
        self._builds: dict[object, Build | str] = {}  # for each kernel its build, or why it has none
        self._named: dict[str, set[str]] = {}  # for each such reason, the kernels that a warning has named
        self.allocations = Allocations()

    def _examine(self, launch: Launch) -> Iterator[None]:
        kernel = launch.kernel
        key = (kernel.code_hash, kernel.symbol, launch.target)
        if key not in self._builds:
            self._builds[key] = self._find_build(launch)
        build = self._builds[key]
        if isinstance(build, str):
            self._leave_unchecked(launch, build)
            return
        uses = [use for use in Check.uses(launch) if use.buffer.size_source != "scratch"]
        table = table_of(launch, build, uses, self.allocations)
        size = launch.notes.setdefault(self, table.size(spare_rows=_SPARE_ROWS if launch.captured else 0))
        if table.size() > size:  # a graph has outgrown its log
            table.allocations = merged(use.buffer.allocation for use in uses)
        if launch.captured:
            table.allow_all()
        try:
            _refuse_if_unsafe(launch, uses)
            log = _swap(launch, build, table, size)
        except interpose.Refused as error:
            self._leave_unchecked(launch, str(error))
            return
        yield
        if launch.status == 0 and not launch.captured and _runs(launch, build):
            self._name_unchecked_instructions(launch, build.unchecked[kernel.symbol])
            for record in table.records(log):
                self._report(launch, build.sites[record.site], record, table)
        if launch.graph:  # its next run may not be selected, and the allocations may have changed by then
            table.allow_all()
            table.write(log)

    def _find_build(self, launch: Launch) -> Build | str:
        kernel = launch.kernel
        for binary in self._given:
            image = binary.select(launch.target or "")
            if image is None:
                return f"{binary.path} has no code for {launch.target}; instrument it with that --offload-arch"
            build = Build.read(image.data)
            if build and kernel.symbol in build.unchecked and build.code_hash in (None, kernel.code_hash):
                return build
        try:
            return Build.read(launch.instrumented_code()) or "its instrumented build does not describe itself"
        except interpose.Unavailable as error:
            return f"it is not in {self._given[0].path}, and {error}" if self._given else str(error)

    def _leave_unchecked(self, launch: Launch, reason: str) -> None:
        """A framework has hundreds of kernels with no IR. Only the first are printed, and the run has all."""
        label, named = launch.kernel.label, self._named.setdefault(reason, set())
        if label not in named and len(named) < _MOST_NAMED:
            named.add(label)
            launch.warn(f"memory: {label} is not checked: {reason}")
        if self._check.is_first(launch, "unchecked"):
            launch.annotate("unchecked by memory", reason)
        if not launch.captured:
            launch.count(f"launches of {label if label in named else 'other kernels'} that memory left unchecked")

    def _name_unchecked_instructions(self, launch: Launch, instructions: Sequence[str]) -> None:
        if instructions and self._check.is_first(launch, "instructions"):
            launch.count("instructions that memory cannot check", len(instructions))
            kinds = [_short(each) for each, _ in Counter(instructions).most_common()]
            more = f"; and {len(kinds) - _MOST_NAMED} more" * (len(kinds) > _MOST_NAMED)
            launch.warn(f"memory: unchecked in {launch.kernel.label}: {'; '.join(kinds[:_MOST_NAMED])}{more}")

    def _report(self, launch: Launch, site: Site, record: Record, table: Table) -> None:
        place, *callers = _places(site)
        if record.unknown:
            launch.count("accesses that memory left unchecked, since it does not know their memory", record.unknown)
            launch.warn(f"memory: {launch.kernel.label}: {place} reaches memory of no known allocation, unchecked")
        if not record.bad:
            return
        if record.row < len(table.objects):
            behind = table.objects[record.row]
        else:
            start, size = table.allocations[record.row - len(table.objects)]
            allocation = launch.memory.find(start, freed=True)
            behind = Object(f"alloc{allocation.serial}" if allocation else f"{start:#x}", start, size)
        text = f"{_VERBS[site.kind]} {_bytes(record.size)} at {_where(behind, record.offset)}"
        text += f"; block {_index(record.block, launch.grid)}, thread {_index(record.thread, launch.block)}"
        text += f"; {record.bad:,} such accesses" * (record.bad > 1)
        if record.dropped and behind.kind != "shared":  # there the hardware decides
            text += "; dropped" if record.dropped == record.bad else f", {record.dropped:,} dropped"
        text += "".join(f"\ninlined at {caller}" for caller in callers)
        self._check.report(launch, place, f"{site.kind} {callers}", text)


def _read_given(options: interpose.Options) -> list[interpose.Binary]:
    path = options.path("code")
    binaries = list(interpose.inspect(path)) if path else []
    if path and not (binaries and all(Build.read(image.data) for binary in binaries for image in binary.images)):
        raise interpose.InputError(f"option code: {path} was not made by `interpose instrument`")
    return binaries


def _refuse_if_unsafe(launch: Launch, uses: Sequence[Use]) -> None:
    if "cooperative" in launch.attributes:
        raise interpose.Refused("the checks take registers, and a cooperative launch fails unless all its blocks fit")
    for name, variable in launch.variables.items():
        if any(0 <= use.buffer.address - variable.address < variable.size for use in uses):
            raise interpose.Refused(f"an argument points to the variable {name}, and the new build has its own copy")


def _swap(launch: Launch, build: Build, table: Table, size: int) -> interpose.Buffer:
    """Returns the log. Its pointer is appended last, so after any failure the application's own kernel runs."""
    if not launch.captured:
        launch.wait()  # if the stream is stuck, this fails before anything has been changed
    shared_memory = launch.shared_memory
    launch.swap(build.code)
    launch.shared_memory = shared_memory  # the checks need none
    code, log = launch.kernel.code, launch.allocate(size)
    table.write(log)
    launch.append_pointer(log, code.parameters[-1].offset if code and code.parameters else None)
    return log


def _runs(launch: Launch, build: Build) -> bool:
    """False if the change was refused at the last moment, which the summary counts."""
    return launch.kernel.image is not None and launch.kernel.image.size == len(build.code)


def _places(site: Site) -> list[str]:
    """The user's own line comes first, and not the one in atomicAdd or tl.sum."""
    start = next((position for position, place in enumerate(site.places) if not _LIBRARY.search(place)), 0)
    place, *callers = map(_short, site.places[start:] or [f"an unknown line of {site.function}"])
    return [place if site.is_exact or not site.places else f"an access near {place}", *callers]


def _short(text: str) -> str:
    return re.sub(rf"(?<!\S){re.escape(os.path.realpath('/proc/self/cwd').rstrip('/'))}/", "", text)


def _where(behind: Object, offset: int) -> str:
    if behind.kind in ("shared", "private"):  # their pointers have 32 bits
        offset = (offset + (1 << 31)) % (1 << 32) - (1 << 31)
    name = f"({behind.name})" if re.search("[+ ]", behind.name) else behind.name
    address = f"{name}{offset - behind.lead:+}"
    if behind.kind in ("null", "freed"):
        return f"{address}, through a {'null pointer' if behind.kind == 'null' else 'pointer to freed memory'}"
    if behind.lead:
        side = f"{_bytes(-offset)} before" if offset < 0 else "past the end of"
        return f"{address}, {side} its allocation, which has {_bytes(behind.size - behind.lead)} from there on"
    extent = _bytes(behind.size) + " of shared memory" * (behind.kind == "shared")
    return f"{address}, {'before' if offset < 0 else 'past'} its {extent}"


def _bytes(size: int) -> str:
    return f"{size:,} byte{'s' * (size != 1)}"


def _index(index: Sequence[int], lengths: Sequence[int]) -> str:
    """With as many axes as the launch uses."""
    axes = max((axis for axis, length in enumerate(lengths) if length > 1), default=0) + 1
    return str(index[0] if axes == 1 else tuple(index[:axes]))


def setup(options: interpose.Options) -> None:
    allocations = MemoryCheck(options).allocations
    interpose.on_allocate(allocations.on_allocate)
    interpose.on_free(allocations.on_free)
