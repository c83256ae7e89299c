"""One launch as the shim records it. native/record/log_format.h has the layout."""

import struct
from typing import NamedTuple

HEAD = struct.Struct("<HBBHhQQiI")
LAUNCH = struct.Struct(HEAD.format + "QII6IIHH")
FLAGS_AT = 3
read_grid = struct.Struct("<48x3I").unpack_from
_SHAPE = struct.Struct("<3xBH66xIH")
ARGUMENT_LIMIT = 48 << 10
PATCH_LIMIT = 1024
NOT_RETURNED = -(1 << 31)
LAUNCHED, SENT, WAIT, THREAD = 1, 2, 3, 4

CAPTURED = 1
WORK_ITEMS = 2
HAS_TILING = 4
ARGUMENTS_ON_DEVICE = 8
ARGUMENTS_UNKNOWN = 16
NAME_INLINE = 32
SKIPPED = 64
PLACEHOLDERS = 128
ABOUT_ARGUMENTS = HAS_TILING | ARGUMENTS_UNKNOWN | PLACEHOLDERS
_ATTRIBUTES = "schedule_mode ub_size engine block_offset cooperative cluster_x cluster_y cluster_z ring_index"
ATTRIBUTE_NAMES = dict(enumerate(_ATTRIBUTES.split(), 1))
ATTRIBUTE_IDS = {name: number for number, name in ATTRIBUTE_NAMES.items()}

Dimensions = tuple[int, int, int]
Attributes = tuple[tuple[str, int], ...]


class Geometry(NamedTuple):
    """`grid` is in blocks. `work_items` is the grid as given, for the calls that take work-items."""

    grid: Dimensions
    block: Dimensions
    shared_memory: int = 0
    work_items: Dimensions | None = None

    @property
    def has_partial_blocks(self) -> bool:
        return any(items % max(size, 1) for items, size in zip(self.work_items or (), self.block, strict=False))

    def changed(
        self, grid: Dimensions | None = None, block: Dimensions | None = None, shared_memory: int | None = None
    ) -> "Geometry":
        """None keeps a value. Another grid or block has only whole blocks."""
        grid, block, work_items = grid or self.grid, block or self.block, self.work_items
        if work_items and (grid, block) != (self.grid, self.block):
            work_items = (grid[0] * block[0], grid[1] * block[1], grid[2] * block[2])
        shared_memory = self.shared_memory if shared_memory is None else shared_memory
        return self._replace(grid=grid, block=block, shared_memory=shared_memory, work_items=work_items)


class ArgumentBlock(NamedTuple):
    """A launch's argument bytes: the parameters, then on CANN any tiling data and host inputs.

    A patch is (address offset, data offset): the runtime makes the word at the first point to the byte at the second.
    """

    data: bytes
    patches: tuple[tuple[int, int], ...] = ()
    flags: int = 0

    @property
    def parameters_end(self) -> int:
        return min([data_offset for _, data_offset in self.patches]) if self.patches else len(self.data)

    def data_behind(self, address_offset: int) -> bytes | None:
        """What a patched word leads to. Patches carry no length, so it runs up to the next one's data."""
        start = dict(self.patches).get(address_offset)
        if start is None:
            return None
        end = min((other for _, other in self.patches if other > start), default=len(self.data))
        return self.data[start:end]


class LaunchRecord(NamedTuple):
    flags: int
    call: int
    device: int
    time: int
    stream: int
    status: int
    task: int
    task_stream: int
    launch_index: int
    kernel: int
    shared_memory: int
    grid_as_given: Dimensions
    block: Dimensions
    argument_size: int
    device_address: int | None
    arguments: ArgumentBlock
    attributes: Attributes = ()

    @property
    def geometry(self) -> Geometry:
        if self.flags & WORK_ITEMS:
            return Geometry(
                in_blocks(self.grid_as_given, self.block), self.block, self.shared_memory, self.grid_as_given
            )
        return Geometry(self.grid_as_given, self.block, self.shared_memory)


def in_blocks(work_items: Dimensions, block: Dimensions) -> Dimensions:
    x, y, z = (-(-items // max(size, 1)) for items, size in zip(work_items, block, strict=True))
    return x, y, z


def shape(data: bytes) -> tuple[object, ...]:
    """All of a record that decides where its parameters lie: flags, call, size and patches."""
    fields = _SHAPE.unpack_from(data)
    patches_at = LAUNCH.size + min(fields[-2] + -fields[-2] % 8, ARGUMENT_LIMIT)
    return fields, data[patches_at : patches_at + 8 * fields[-1]]


def decode(data: bytes, offset: int = 0) -> LaunchRecord:
    fields = LAUNCH.unpack_from(data, offset)
    words, _, flags, call, device, time, stream, status, task, index, kernel, shared_memory = fields[:12]
    argument_size, patch_count, task_stream = fields[18:]
    position = offset + LAUNCH.size
    device_address = None
    if flags & ARGUMENTS_ON_DEVICE:
        (device_address,) = struct.unpack_from("<Q", data, position)
        position += 8
    kept = 0 if flags & ARGUMENTS_UNKNOWN else min(argument_size, ARGUMENT_LIMIT)
    patches_at = position + kept + -kept % 8
    patches = tuple(struct.iter_unpack("<II", data[patches_at : patches_at + 8 * patch_count])) if patch_count else ()
    arguments = ArgumentBlock(data[position : position + kept], patches, flags & ABOUT_ARGUMENTS)
    identity = (flags, call, device, time, stream, status, task, task_stream, index, kernel)
    rest = data[patches_at + 8 * patch_count : offset + 8 * words]
    attributes = _attributes(rest) if rest else ()
    return LaunchRecord(
        *identity, shared_memory, fields[12:15], fields[15:18], argument_size, device_address, arguments, attributes
    )


def _attributes(data: bytes) -> Attributes:
    """A later release may record more."""
    pairs = struct.iter_unpack("<II", data)
    return tuple((ATTRIBUTE_NAMES[number], value) for number, value in pairs if number in ATTRIBUTE_NAMES)


def encode(launch: LaunchRecord, kind: int) -> bytes:
    """The size and the flags that describe the arguments are taken from `launch.arguments`."""
    data, patches, argument_flags = launch.arguments
    kept, patches = data[:ARGUMENT_LIMIT], patches[:PATCH_LIMIT]
    payload = b"" if launch.device_address is None else struct.pack("<Q", launch.device_address)
    payload += kept + bytes(-len(kept) % 8) + b"".join(struct.pack("<II", *patch) for patch in patches)
    payload += b"".join(struct.pack("<II", ATTRIBUTE_IDS[name], value) for name, value in launch.attributes)
    flags = launch.flags & ~ABOUT_ARGUMENTS | argument_flags
    head = ((LAUNCH.size + len(payload)) // 8, kind, flags, *launch[1:7])
    geometry = (launch.shared_memory, *launch.grid_as_given, *launch.block)
    sizes = (len(data), len(patches))
    return LAUNCH.pack(*head, launch.launch_index, launch.kernel, *geometry, *sizes, launch.task_stream) + payload
