"""Counting the kernels of Debian's librocsparse0 5.3.0 (1.31 GB), beside LLVM's tools."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Target
from benchmarks.running import INTERPOSE, Bench, Cost, count_lines, expect, rocsparse, timed, tool

_KERNELS, _KERNELS_OF_ONE_TARGET = 88_137, 12_591
_ONE_TARGET = ("--target", "gfx90a:xnack-")


def inspect(bench: Bench) -> Iterator[Figure]:
    ours = (partial(_with_interpose, _KERNELS, ()), partial(_with_interpose, _KERNELS_OF_ONE_TARGET, _ONE_TARGET))
    llvm, whole, one = bench.race(_with_llvm, *ours, most_rounds=2)
    yield Figure("`llvm-objdump --offloading`, then `llvm-readelf --notes`", llvm.seconds, "s")
    yield Figure("Their memory", llvm.peak_bytes, "MB")
    yield Figure(f"`inspect`, {_KERNELS:,} kernels", whole.seconds, "s", (Target(llvm.seconds / 2, "half of LLVM"),))
    yield Figure("`inspect --target`", one.seconds, "s", (Target(llvm.seconds / 10, "1/10 of LLVM"),))
    yield Figure("Memory of either", max(whole.peak_bytes, one.peak_bytes), "MB", (Target(250e6),))


def _with_interpose(kernels: int, options: tuple[str, ...], folder: Path) -> Cost:
    cost, output = timed([*INTERPOSE, "inspect", rocsparse(), "--json", *options], folder)
    (file,) = json.loads(output.read_text())["files"]
    expect("kernels that `inspect` counted", sum(image["kernel_count"] for image in file["images"]), kernels)
    return cost


def _with_llvm(folder: Path) -> Cost:
    link = folder / "library.so"  # objdump writes the code objects beside its input
    link.symlink_to(rocsparse())
    split, _ = timed([tool("llvm-objdump-22"), "--offloading", link], folder)
    notes, output = timed([tool("llvm-readelf-22"), "--notes", *sorted(folder.glob("*amdgcn*"))], folder)
    expect("kernels that LLVM listed", count_lines(output, b".kernarg_segment_size:"), _KERNELS)
    return Cost(split.seconds + notes.seconds, max(split.peak_bytes, notes.peak_bytes))
