"""interpose inspect: lists the device code in files, folders and wheels."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from interpose.binaries import Binary, Image, KernelCode, Parameter, demangle
from interpose.binaries.names import kernel_name, without_mix_suffix
from interpose.binaries.survey import Survey
from interpose.text import byte_count, counted, printable, say

KernelFilter = Callable[[str, str], bool]  # (runtime, symbol)


class Listing(NamedTuple):
    """What is kept of an image, so that its bytes can go."""

    runtime: str
    target: str
    format: str
    container: str
    offset: int
    size: int
    kernel_count: int | None
    kernels: list[KernelCode] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, a folder or a wheel")
    parser.add_argument(
        "--target",
        help="only the code for this device, such as gfx90a:xnack- or Ascend910B1; exit 1 if a file has none",
    )
    parser.add_argument("--kernel", action="append", metavar="GLOB", help="describe the kernels whose names match")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    survey = Survey(arguments.paths, arguments.target)
    wanted = _kernel_filter(arguments.kernel) if arguments.kernel else None
    files = list(survey.visit(lambda binary, image: _listing(binary, image, wanted)))
    if arguments.json:
        print(json.dumps(_as_json(files, survey)))
    else:
        for line in _as_text(files):
            print(printable(line))
    status = survey.conclude()
    listings = [listing for _, listings in files for listing in listings]
    if wanted and listings and not any(listing.kernels for listing in listings):
        say(f"no kernel matches {' or '.join(arguments.kernel)}; --kernel '*' lists them all")
        return status or 1
    return status


def _kernel_filter(globs: list[str]) -> KernelFilter:
    from interpose.model.selectors import matches, spellings  # only here, so that counting starts quickly

    globs = [*globs, *map(without_mix_suffix, globs)]

    @cache
    def wanted(runtime: str, symbol: str) -> bool:
        name = kernel_name(runtime, symbol)
        return matches(globs, spellings(symbol, name, demangle(name)))

    return wanted


def _listing(binary: Binary, image: Image, wanted: KernelFilter | None) -> Listing:
    kernels = None
    if wanted:
        symbols = [symbol for symbol in image.symbols if wanted(image.runtime, symbol)]
        kernels = list(filter(None, map(image.kernel, symbols)))
    return Listing(
        image.runtime,
        image.target,
        image.format,
        binary.container,
        binary.offset,
        image.size,
        image.kernel_count,
        kernels,
    )


def _as_json(files: list[tuple[Path, list[Listing]]], survey: Survey) -> dict[str, Any]:
    return {
        "files": [{"path": str(path), "images": list(map(_image_json, listings))} for path, listings in files],
        "missing": [{"path": str(gap.path), "targets": gap.targets} for gap in survey.gaps],
        "errors": list(map(str, survey.errors)),
    }


def _image_json(listing: Listing) -> dict[str, Any]:
    fields = {key: getattr(listing, key) for key in ("runtime", "target", "format", "size", "kernel_count")}
    return fields if listing.kernels is None else {**fields, "kernels": list(map(_kernel_json, listing.kernels))}


def _kernel_json(kernel: KernelCode) -> dict[str, Any]:
    known = _known(kernel)
    known.pop("parameters", None)
    known["hidden"] = list(map(_known, kernel.hidden))
    if kernel.tiling_key is not None:
        known["tiling_key"] = hex(kernel.tiling_key)
    arguments = None if kernel.parameters is None else list(map(_known, kernel.parameters))
    return {**known, "demangled": kernel.demangled, "args": arguments}


def _known(record: KernelCode | Parameter) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if value is not None and value is not False}


def _as_text(files: list[tuple[Path, list[Listing]]]) -> Iterator[str]:
    shown = [(path, listings) for path, listings in files if any(listing.kernels != [] for listing in listings)]
    for path, listings in shown:
        containers = Counter(
            container for container, _ in {(listing.container, listing.offset) for listing in listings}
        )
        yield f"{path}: " + ", ".join(_containers(name, count) for name, count in sorted(containers.items()))
        yield from _targets_table(listings)
        yield from _kernels_text(listings)
        yield ""
    if len(shown) > 1:
        everything = [listing for _, listings in shown for listing in listings]
        kernels = sum(listing.kernel_count or 0 for listing in everything)
        yield f"{counted(len(shown), 'file')}, {counted(len(everything), 'image')}, {counted(kernels, 'kernel')}"


def _containers(name: str, count: int) -> str:
    return f"{count:,} offload binaries" if name == "offload binary" and count > 1 else counted(count, name)


def _targets_table(listings: list[Listing]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[Listing]] = {}
    for listing in listings:
        groups.setdefault((listing.target, listing.format), []).append(listing)
    rows = [
        [
            target,
            kind,
            f"{len(group):,}",
            f"{sum(listing.kernel_count or 0 for listing in group):,}" if kind == "elf" else "unknown",
            byte_count(sum(listing.size for listing in group)),
        ]
        for (target, kind), group in groups.items()
    ]
    return _table(["target", "format", "images", "kernels", "size"], "<<>>>", rows, indent=2)


def _kernels_text(listings: list[Listing]) -> Iterator[str]:
    """Each kernel once, with a row for each target that gives it the same arguments."""
    groups: dict[tuple[object, ...], dict[tuple[str, KernelCode], None]] = {}
    for listing in listings:
        for kernel in listing.kernels or ():
            groups.setdefault((kernel.symbol, kernel.parameters), {})[listing.target, kernel] = None
    for group in groups.values():
        _, kernel = next(iter(group))
        yield ""
        yield f"  {kernel.demangled}"
        if kernel.symbol != kernel.demangled:
            yield f"    symbol {kernel.symbol}"
        yield from _resources_table(group)
        yield from _parameters_table(kernel)


def _resources_table(kernels: Iterable[tuple[str, KernelCode]]) -> Iterator[str]:
    columns = {
        "tiling key": "tiling_key",
        "type": "kernel_type",
        "VGPRs": "vector_registers",
        "SGPRs": "scalar_registers",
        "shared B": "shared_memory",
        "private B": "private_memory",
        "arguments B": "argument_size",
    }
    rows = [[target, *(getattr(kernel, name) for name in columns.values())] for target, kernel in kernels]
    return _table(["target", *columns], "<><>>>>>", rows, indent=4)


def _parameters_table(kernel: KernelCode) -> Iterable[str]:
    if not kernel.parameters:
        return [
            "    no arguments" if kernel.parameters == () else "    arguments unknown: the binary does not list them"
        ]
    rows = [
        [
            index,
            parameter.offset,
            parameter.size,
            parameter.kind + (f" {parameter.indirection}" if parameter.indirection in ("array", "list") else ""),
            parameter.buffer_size,
            parameter.shape and list(parameter.shape),
            parameter.name,
            parameter.type_name or parameter.dtype,
        ]
        for index, parameter in enumerate(kernel.parameters)
    ]
    return _table(["arg", "offset", "size", "kind", "buffer B", "shape", "name", "type"], ">>><><<<", rows, indent=4)


def _table(titles: list[str], alignments: str, rows: Sequence[Sequence[object]], indent: int) -> Iterator[str]:
    """Empty columns are left out. Lines are never wrapped or cut, so that grep finds whole names."""
    columns = []
    for title, alignment, values in zip(titles, alignments, zip(*rows, strict=True), strict=True):
        if any(value is not None for value in values):
            cells = [title, *("" if value is None else printable(str(value)) for value in values)]
            width = max(map(len, cells))
            columns.append([f"{cell:{alignment}{width}}" for cell in cells])
    return (" " * indent + "  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
