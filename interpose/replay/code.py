"""Chooses the code that a replay launches: the dump's own, or the same kernel from another build."""

from __future__ import annotations

from pathlib import Path

from interpose import binaries
from interpose.binaries import Image, KernelCode
from interpose.binaries.targets import preference
from interpose.dumps.folder import DumpFolder
from interpose.errors import InputError
from interpose.runtimes.cann.registering import key_for


def choose_image(dump: DumpFolder, other_build: Path | None, target: str) -> Image:
    manifest, own = dump.manifest, dump.image()
    source = str(other_build or "the dump")
    images = [own]
    if other_build:
        images = [image for binary in binaries.inspect(other_build) for image in binary.images]
    images = [image for image in images if image.runtime == manifest.runtime]
    if not images:
        raise InputError(f"{source} holds no {manifest.runtime.upper()} code")
    ranked = [
        (rank, image) for image in images if (rank := preference(image.runtime, image.target, target)) is not None
    ]
    if not ranked:
        targets = ", ".join(dict.fromkeys(image.target for image in images))
        raise InputError(f"the device is {target} and {source} has code for {targets}: pass a build for it with --code")
    for _, image in sorted(ranked, key=lambda entry: entry[0]):
        if other_build is None and image.format != "elf":  # it does not list its kernels
            return image
        if kernel := _namesake(image, dump):
            _check_parameters(kernel, _namesake(own, dump), manifest.runtime, source)
            return image
    raise InputError(f"{source} has no kernel {manifest.kernel}: interpose inspect --kernel '*' lists what it has")


def _namesake(image: Image, dump: DumpFolder) -> KernelCode | None:
    """A rebuilt operator has another hash in its name, so in a file of one operator the key is enough."""
    manifest = dump.manifest
    key = key_for(image, manifest.tiling_key)
    kernel = image.kernel(manifest.kernel) if key is None else image.kernel_for_key(key)
    if kernel is None or key is None or kernel == image.kernel(manifest.kernel):
        return kernel
    return kernel if len({each.name for each in image.kernels}) == 1 else None


def _check_parameters(new: KernelCode, old: KernelCode | None, runtime: str, source: str) -> None:
    if old is None:
        return
    if runtime == "hip":
        theirs, ours = ([(each.offset, each.size) for each in code.parameters or ()] for code in (new, old))
        if theirs != ours:
            raise InputError(f"in {source} the parameters' (offset, size) are {theirs}, and in the dump {ours}")
    elif new.argument_size and old.argument_size and new.argument_size != old.argument_size:
        sizes = f"{new.argument_size} bytes of arguments, and the dumped one {old.argument_size}"
        raise InputError(f"the kernel in {source} takes {sizes}")
