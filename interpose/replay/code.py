"""Chooses the code that a replay launches, the dump's own or the same kernel from another build, and its geometry."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from interpose import binaries
from interpose.binaries import Image, KernelCode
from interpose.binaries.targets import preference
from interpose.dumps.folder import DumpFolder
from interpose.errors import InputError, Refused
from interpose.frameworks.triton_cache import dtypes_of_build
from interpose.model.description import LaunchDescription
from interpose.model.record import Dimensions, Geometry
from interpose.runtimes.other_build import OtherBuild
from interpose.runtimes.runtime import runtime_named
from interpose.text import dimensions


class Overrides(NamedTuple):
    """What the user wants instead of the dump's."""

    code: Path | None = None
    grid: Dimensions | None = None
    block: Dimensions | None = None
    shared_memory: int | None = None


class Choice(NamedTuple):
    image: Image
    launch: LaunchDescription
    notes: list[str]


def choose(dump: DumpFolder, wanted: Overrides, target: str) -> Choice:
    launch, notes = dump.manifest.launch, []
    geometry = launch.geometry
    if wanted.code is None:
        image = _for_device([dump.image()], "the dump", launch.runtime, target)[0]
    else:
        build = _other_build(dump, wanted.code, target)
        image, code = build.image, build.code
        if image.code_hash != launch.kernel.code_hash:
            geometry, guess = build.geometry(geometry)
            notes += [guess] if guess and wanted.shared_memory is None else []
        if code.symbol != build.old.symbol:
            launch = launch._replace(kernel=replace(launch.kernel, symbol=code.symbol))
    geometry = geometry.changed(wanted.grid, wanted.block, wanted.shared_memory)
    if geometry != launch.geometry:
        notes.insert(0, f"launched with {described(geometry)}; the dump has {described(launch.geometry)}")
    return Choice(image, launch._replace(geometry=geometry), notes)


def described(geometry: Geometry) -> str:
    return f"grid={dimensions(geometry.grid)} block={dimensions(geometry.block)} shared={geometry.shared_memory}"


def _other_build(dump: DumpFolder, path: Path, target: str) -> OtherBuild:
    launch, own = dump.manifest.launch, dump.image()
    kernel = launch.kernel
    images = [image for binary in binaries.inspect(path) for image in binary.images]
    images = _for_device(images, str(path), launch.runtime, target)
    # Another tool's dump may name its kernel only by the key, and SPIR-V lists no kernels.
    old = own.kernel(kernel.symbol) or (None if kernel.tiling_key is None else own.kernel_for_key(kernel.tiling_key))
    old = old or KernelCode(kernel.symbol, kernel.name, tiling_key=kernel.tiling_key)
    try:
        build = runtime_named(launch.runtime).other_build()(old, images, any_name=True)
        build.check_dtypes(launch.slots, dtypes_of_build(build.image, build.code.symbol))
    except Refused as error:
        raise InputError(f"{path}: {error}") from None
    if build.wants_pointer:
        raise InputError(
            f"{path}: the new build takes one more pointer than the dump has; "
            "to give it one, run this replay without --code under `interpose run`, with the meminfo hook"
        )
    return build


def _for_device(images: list[Image], source: str, runtime: str, target: str) -> list[Image]:
    """The images that the device can run, the best first."""
    images = [image for image in images if image.runtime == runtime]
    if not images:
        raise InputError(f"{source} holds no {runtime.upper()} code")
    ranked = [(rank, image) for image in images if (rank := preference(runtime, image.target, target)) is not None]
    if not ranked:
        targets = ", ".join(dict.fromkeys(image.target for image in images))
        raise InputError(f"the device is {target} and {source} has code for {targets}: pass a build for it with --code")
    return [image for _, image in sorted(ranked, key=lambda entry: entry[0])]
