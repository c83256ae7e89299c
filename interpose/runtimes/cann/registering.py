"""How to hand the runtime an image that the application did not register itself."""

from __future__ import annotations

from interpose.binaries import Image
from interpose.binaries.description import MAGIC_CUBE, MAGIC_MIX, MAGIC_VECTOR


def magic_for(image: Image | None, symbol: str, recorded: int | None) -> int:
    """What the application used or, failing that, what suits the kernel."""
    kernel = image.kernel(symbol) if image else None
    suitable = {"aiv": MAGIC_VECTOR, "aic": MAGIC_CUBE}.get((kernel and kernel.kernel_type) or "", MAGIC_MIX)
    return recorded or (image.magic if image else None) or suitable


def key_for(image: Image | None, key: int | None) -> int | None:
    """The tiling key to launch by. None, for by name, also where several kernels share a key, as a_0 and b_0 do."""
    if key is None or image is None:
        return key
    keys = [kernel.tiling_key or 0 for kernel in image.kernels]
    return key if len(set(keys)) == len(keys) else None
