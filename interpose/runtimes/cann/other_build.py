"""What may differ between two builds of a CANN kernel: the hash in its name, and one more pointer."""

from __future__ import annotations

from interpose.binaries import Image, KernelCode
from interpose.errors import Refused
from interpose.model.slots import WORD
from interpose.runtimes.other_build import OtherBuild


class CannBuild(OtherBuild):
    def _namesakes(self, image: Image) -> list[KernelCode]:
        """An operator's kernels are named <operator>_<hash>_<key>, and the hash changes with the build."""
        old = self.old
        same_key = [kernel for kernel in image.kernels if kernel.tiling_key == old.tiling_key]
        same_name = [kernel for kernel in image.kernels if kernel.name == old.name and old.tiling_key is None]
        return same_name or [kernel for kernel in same_key if _without_hash(kernel.name) == _without_hash(old.name)]

    def _compare(self) -> bool:
        old, new = self.old, self.code
        if old.needs_sync_slot != new.needs_sync_slot:
            raise Refused("only one of the two builds takes a sync address first, so every argument would be shifted")
        for position, (ours, theirs) in enumerate(zip(old.parameters or (), new.parameters or (), strict=False)):
            if (ours.offset, ours.size, ours.kind) != (theirs.offset, theirs.size, theirs.kind):
                raise Refused(f"parameter {position} differs: {theirs.kind} in the new build, {ours.kind} in the old")
            if ours.dtype and theirs.dtype and ours.dtype != theirs.dtype:
                raise Refused(f"parameter {position} is {theirs.dtype} in the new build, but {ours.dtype} in the old")
        before, after = old.argument_size, new.argument_size
        if before is None or after is None or before == after:
            return False
        if after != before + -before % WORD + WORD:
            raise Refused(
                f"the new build takes {after} bytes of arguments and the application's takes {before}: "
                "it may add only one trailing pointer"
            )
        return True


def _without_hash(name: str) -> list[str]:
    return [part for part in name.split("_") if len(part) < 32]
