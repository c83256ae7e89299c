"""The same kernel in another build. `swap` and `replay --code` both find it, check it and size its launch here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from interpose.binaries import Image, KernelCode, demangle
from interpose.errors import Refused
from interpose.model.kernel import short_name
from interpose.model.record import Geometry
from interpose.model.slots import Slot, slot_names

_MOST_SHOWN = 4


class OtherBuild(ABC):
    """`code`, in `image`, stands for `old`. With `any_name`, a file's only kernel does so whatever it is called."""

    def __init__(self, old: KernelCode, images: Sequence[Image], *, any_name: bool) -> None:
        """Raises Refused if no kernel fits."""
        self.old = old
        self.image, self.code = self._find(images, any_name)
        self.wants_pointer = self._compare()

    def geometry(self, old: Geometry) -> tuple[Geometry, str | None]:
        """The launch as the new build needs it and, if its shared memory had to be guessed, a sentence on that."""
        return old, None

    def check_dtypes(self, slots: Sequence[Slot], new: Sequence[str | None]) -> None:
        """For types that the binaries lack. `new` are those of the new build's first parameters."""
        # --dtype may ask for another view of the same bytes, and Triton's IR has no unsigned types.
        ours = [slot.dtype if slot.dtype_source != "configuration" else None for slot in slots]

        def mismatch(theirs: Sequence[str | None]) -> str | None:
            for name, mine, other in zip(slot_names(slots), ours, theirs, strict=False):
                if mine and other and mine.removeprefix("u") != other:
                    return f"{name} is {other} in the new build, but {mine} is passed"
            return None

        readings = [[*new[:at], *new[at + 1 :]] for at in range(len(new))] if self.wants_pointer and new else [new]
        if all(problems := list(map(mismatch, readings))):
            raise Refused(f"{problems[-1]}: select the build's own specialisation by its code hash")

    @abstractmethod
    def _namesakes(self, image: Image) -> list[KernelCode]:
        """The kernels that have the old one's name, under another symbol."""

    @abstractmethod
    def _compare(self) -> bool:
        """Whether the new kernel has one more pointer. Any other difference that the binaries show is refused."""

    def _find(self, images: Sequence[Image], any_name: bool) -> tuple[Image, KernelCode]:
        for image in images:
            if kernel := image.kernel(self.old.symbol):
                return image, kernel
        name = written_name(self.old.symbol)
        for image in images:
            found = self._namesakes(image)
            if len(found) > 1:
                shown = ", ".join(demangle(kernel.symbol) for kernel in found[:_MOST_SHOWN])
                raise Refused(f"{name} fits {len(found)} kernels in the new code ({shown}): build it with only one")
            if found:
                return image, found[0]
        symbols = list(dict.fromkeys(symbol for image in images for symbol in image.symbols))
        problem = f"the new code has no kernel named {name}; it has {', '.join(symbols[:_MOST_SHOWN]) or 'none'}"
        if only := self._only_kernel(images):
            if any_name:
                return only
            problem += f'. To use that one, select only this kernel for the hook, as in kernel = "{self.old.name}"'
        raise Refused(problem)

    def _only_kernel(self, images: Sequence[Image]) -> tuple[Image, KernelCode] | None:
        """An operator with one kernel for each tiling key counts as one."""
        if len({kernel.name for image in images for kernel in image.kernels}) != 1:
            return None
        key = self.old.tiling_key
        kernels = [(image, kernel) for image in images for kernel in image.kernels]
        same_key = [(image, kernel) for image, kernel in kernels if (kernel.tiling_key or 0) == (key or 0)]
        return next(iter(same_key), None)


def written_name(symbol: str) -> str:
    return short_name(symbol, symbol, demangle(symbol))
