"""What device code is made of: a binary holds images, an image kernels, and a kernel parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from interpose.binaries.names import demangle
from interpose.binaries.span import Span
from interpose.binaries.targets import preference
from interpose.caching import cached_property

_SUFFIXES = {("hip", "elf"): "co", ("hip", "spirv"): "spv", ("hip", "bitcode"): "bc", ("cann", "elf"): "o"}


@dataclass(frozen=True)
class Parameter:
    """One slot of a kernel's argument block. What the binary does not say is None."""

    offset: int
    size: int
    kind: str
    name: str | None = None
    type_name: str | None = None
    dtype: str | None = None
    indirection: str | None = None  # "direct", "array" (of pointers) or "list" (of pointers, with shapes)
    buffer_size: int | None = None
    shape: tuple[int, ...] | None = None
    element_size: int | None = None  # of a list's tensors, in bytes
    access: str | None = None  # "read_only", "write_only" or "read_write"


@dataclass(frozen=True)
class KernelCode:
    """A kernel as its code object describes it. The two halves of an Ascend mix kernel are one."""

    symbol: str
    name: str
    parameters: tuple[Parameter, ...] | None = None
    argument_size: int | None = None
    shared_memory: int | None = None
    private_memory: int | None = None
    # HIP
    hidden: tuple[Parameter, ...] = ()
    vector_registers: int | None = None
    scalar_registers: int | None = None
    max_block_size: int | None = None
    wavefront_size: int | None = None
    whole_blocks: bool = False  # the grid must be a multiple of the block
    required_block: tuple[int, int, int] | None = None
    dynamic_shared_memory: int | None = None
    by_triton: bool = False
    # CANN
    tiling_key: int | None = None
    kernel_type: str | None = None  # "aicore", "aic", "aiv", "mix_aic", "mix_aiv", "aic_fallback" or "aiv_fallback"
    task_ratio: tuple[int, int] | None = None  # cube to vector
    needs_sync_slot: bool = False
    is_tik: bool = False
    has_parameter_table: bool = False  # by which the runtime packs an array of arguments

    @property
    def demangled(self) -> str:
        return demangle(self.name)

    @property
    def scratch_pointers(self) -> int:
        """How many of the last parameters the compiler may have added. Triton has added two since release 3.5."""
        last = [parameter.kind == "global_buffer" for parameter in (self.parameters or ())[:-3:-1]]
        return [*last, False].index(False) if self.by_triton else 0


@dataclass(frozen=True)
class Variable:
    """A device variable that the host can look up by name."""

    name: str
    size: int
    constant: bool


class Image:
    """The code for one target. Nothing is decoded until it is asked for, so any attribute can raise FormatError."""

    runtime: str

    def __init__(self, span: Span) -> None:
        self._span = span

    @property
    def target(self) -> str:
        raise NotImplementedError

    @property
    def symbols(self) -> tuple[str, ...]:
        """The kernels' symbols, without decoding their parameters."""
        raise NotImplementedError

    @cached_property
    def kernels(self) -> tuple[KernelCode, ...]:
        return tuple(filter(None, map(self.kernel, self.symbols)))

    @property
    def kernel_count(self) -> int | None:
        """Quicker than len(kernels). None for SPIR-V and bitcode, which do not list their kernels."""
        raise NotImplementedError

    @property
    def format(self) -> str:
        return "elf"

    @property
    def suffix(self) -> str:
        """The usual ending of a file that holds it."""
        return _SUFFIXES[self.runtime, self.format]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return ()

    @property
    def magic(self) -> int | None:
        """The number that CANN registers this image with, where its container or description tells."""
        return None

    @property
    def path(self) -> Path | None:
        """The file that it was read from."""
        return self._span.path

    @property
    def size(self) -> int:
        return self._span.size

    @cached_property
    def data(self) -> bytes:
        return self._span.whole()

    @cached_property
    def code_hash(self) -> str:
        import xxhash

        return xxhash.xxh3_64_hexdigest(self.data)

    def kernel(self, symbol: str) -> KernelCode | None:
        """The kernel with this symbol. On CANN it may carry a mix suffix."""
        raise NotImplementedError

    def kernel_for_key(self, key: int) -> KernelCode | None:
        return None

    def __repr__(self) -> str:
        return f"<Image {self.runtime} {self.target}, {self.size} bytes>"


class Binary:
    """One bundle, container or bare code object: what a runtime loads in one call."""

    def __init__(self, span: Span, runtime: str, container: str, read_images: Callable[[], Iterable[Image]]) -> None:
        self.path: Path | None = span.path
        self.offset = span.start
        self.runtime = runtime
        self.container = container
        self._read_images = read_images

    @cached_property
    def images(self) -> tuple[Image, ...]:
        return tuple(self._read_images())

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(image.target for image in self.images))

    def select(self, device_target: str) -> Image | None:
        """The image that the runtime would load on this device, such as gfx90a:sramecc+:xnack- or Ascend910B1."""
        return next(iter(self.matching(device_target)), None)

    def matching(self, target: str) -> list[Image]:
        """The images that fit best: several if the target leaves a feature open, or in an Ascend container."""
        ranks = [preference(self.runtime, image.target, target) for image in self.images]
        best = min((rank for rank in ranks if rank is not None), default=-1)
        return [image for image, rank in zip(self.images, ranks, strict=True) if rank == best]

    def __repr__(self) -> str:
        return f"<Binary {self.runtime} {self.container} in {self.path or 'memory'} at {self.offset:#x}>"
