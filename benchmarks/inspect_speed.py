"""Times `interpose inspect` against LLVM's tools on Debian's librocsparse0: 1.31 GB, 88,137 kernels.

Run it as `python -m benchmarks.inspect_speed`. It needs llvm-22, and 2.7 GB of disk in the test cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "interpose-tests" / "librocsparse"
PACKAGE = "librocsparse0=5.3.0+dfsg-2"
TARGET = "gfx90a:xnack-"
OBJDUMP, READELF = "llvm-objdump-22", "llvm-readelf-22"


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_megabytes: float


Result = tuple[Cost, int]  # and the kernels counted


def fetch_library() -> Path:
    unpacked = CACHE / "unpacked"
    if not unpacked.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", PACKAGE], cwd=CACHE, check=True, stdout=sys.stderr)
        subprocess.run(["dpkg-deb", "--extract", next(CACHE.glob("*.deb")), CACHE / "partial"], check=True)
        (CACHE / "partial").rename(unpacked)
    return next(unpacked.rglob("librocsparse.so.0.1"))


def measure(command: Sequence[str | Path], output: Path) -> Cost:
    start = time.perf_counter()
    with output.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, cwd=output.parent)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def with_interpose(library: Path, options: list[str], scratch: Path) -> Result:
    output = scratch / "report.json"
    cost = measure([sys.executable, "-m", "interpose", "inspect", library, "--json", *options], output)
    return cost, sum(image["kernel_count"] for image in json.loads(output.read_text())["files"][0]["images"])


def with_llvm(library: Path, scratch: Path) -> Result:
    link = scratch / library.name  # objdump writes the code objects beside its input
    link.symlink_to(library)
    output = scratch / "notes.txt"
    split = measure([OBJDUMP, "--offloading", link], output)
    notes = measure([READELF, "--notes", *sorted(scratch.glob("*amdgcn*"))], output)
    with output.open("rb") as lines:
        kernels = sum(b".kernarg_segment_size:" in line for line in lines)
    return Cost(
        split.wall + notes.wall, split.cpu + notes.cpu, max(split.peak_megabytes, notes.peak_megabytes)
    ), kernels


def best_of(repeats: int, run: Callable[[Path], Result]) -> Result:
    results = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            results.append(run(Path(scratch)))
    return min(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each tool; the quickest is shown")
    repeats = parser.parse_args().repeat
    if not (shutil.which(OBJDUMP) and shutil.which(READELF)):
        sys.exit("this benchmark needs llvm-22: apt-get install llvm-22")
    library = fetch_library()
    runs: dict[str, Callable[[Path], Result]] = {
        "`llvm-objdump --offloading`, then `llvm-readelf --notes`": partial(with_llvm, library),
        "`interpose inspect`": partial(with_interpose, library, []),
        f"`interpose inspect --target {TARGET}`": partial(with_interpose, library, ["--target", TARGET]),
    }
    results = {name: best_of(repeats, run) for name, run in runs.items()}
    baseline, _ = next(iter(results.values()))
    print("| Command | Kernels | Wall s | CPU s | Share of LLVM's wall time | Of its CPU time | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (cost, kernels) in results.items():
        print(
            f"| {name} | {kernels:,} | {cost.wall:.2f} | {cost.cpu:.2f} "
            f"| {cost.wall / baseline.wall:.1%} | {cost.cpu / baseline.cpu:.1%} | {cost.peak_megabytes:,.0f} |"
        )


if __name__ == "__main__":
    main()
