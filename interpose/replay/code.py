"""Chooses the code that a replay launches: the dump's own, or the same kernel from another build."""

from __future__ import annotations

from pathlib import Path

from interpose import binaries
from interpose.binaries import Image
from interpose.binaries.targets import preference
from interpose.dumps.folder import DumpFolder
from interpose.errors import InputError
from interpose.runtimes.replayer import Replayer


def choose_image(dump: DumpFolder, other_build: Path | None, replayer: Replayer) -> Image:
    manifest, own, target = dump.manifest, dump.image(), replayer.device.target
    source = str(other_build or "the dump")
    images = [own]
    if other_build:
        images = [image for binary in binaries.inspect(other_build) for image in binary.images]
    images = [image for image in images if image.runtime == manifest.launch.runtime]
    if not images:
        raise InputError(f"{source} holds no {manifest.launch.runtime.upper()} code")
    ranked = [
        (rank, image) for image in images if (rank := preference(image.runtime, image.target, target)) is not None
    ]
    if not ranked:
        targets = ", ".join(dict.fromkeys(image.target for image in images))
        raise InputError(f"the device is {target} and {source} has code for {targets}: pass a build for it with --code")
    for _, image in sorted(ranked, key=lambda entry: entry[0]):
        if other_build is None and image.format != "elf":  # it does not list its kernels
            return image
        if kernel := replayer.find_kernel(image):
            if dumped := replayer.find_kernel(own):
                replayer.check_parameters(kernel, dumped, source)
            return image
    raise InputError(
        f"{source} has no kernel {manifest.launch.kernel.symbol}: interpose inspect --kernel '*' lists what it has"
    )
