"""Walks the device code under many paths, one file at a time, and keeps account of what is wrong or missing."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from interpose.binaries.code import Binary, Image
from interpose.binaries.files import File, as_input_error, find_files
from interpose.errors import InputError
from interpose.progress import tracked
from interpose.text import say

T = TypeVar("T")
_MISSING, _WRONG_INPUT = 1, 2
_AMDGPU_TARGET = r"(amdgcn-amd-amdhsa-\w*-)?gfx[0-9][0-9a-z-]*(:(xnack|sramecc)[+-])*"
_WHOLE_PROGRAM_CONTAINERS = ("bundle", "compressed bundle", "kpack reference")


@dataclass
class Gap:
    """A file that lacks the target, in all of its bundles or in some."""

    path: Path
    targets: list[str]  # what the lacking bundles have instead
    lacking: int
    bundles: int

    def describe(self, target: str | None) -> str:
        where = "" if self.lacking == self.bundles else f" in {self.lacking} of its {self.bundles} bundles"
        return f"{self.path} has no code for {target}{where}, only for {', '.join(self.targets)}"


@dataclass
class Survey:
    paths: Sequence[Path]
    target: str | None
    errors: list[InputError] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    files_with_code: int = 0

    def __post_init__(self) -> None:
        if self.target is not None:
            self.target = self.target.strip().lower()
            if not re.fullmatch(_AMDGPU_TARGET if "gfx" in self.target else r"[a-z][\w-]*", self.target):
                raise InputError(f"{self.target!r} is no target; write it like gfx942, gfx90a:xnack- or Ascend910B1")

    def visit(self, read: Callable[[Binary, Image], T]) -> Iterator[tuple[Path, list[T]]]:
        """For each file with device code, what read makes of its images for the target."""
        files = [file for path in self.paths for file in find_files(path, self.errors.append)]
        served: set[Path] = set()  # the folders that hold code for the target, at any depth
        for file in tracked(files, "Reading"):
            try:
                results = self._visit(file, read)
            except (InputError, OSError) as error:
                self.errors.append(as_input_error(file.path, error))
                continue
            if results is not None:
                self.files_with_code += 1
                served.update(file.path.parents if results else ())
                yield file.path, results
        self.gaps = _by_folder(self.gaps, served)

    def conclude(self) -> int:
        """Say what was wrong or missing, and give the exit status."""
        for message in [*(gap.describe(self.target) for gap in self.gaps), *map(str, self.errors)]:
            say(message.replace("\n", "\\n"))
        if self.errors:
            return _WRONG_INPUT
        if not self.files_with_code:
            say(f"found no HIP or Ascend device code in {', '.join(map(str, self.paths))}")
        return _MISSING if self.gaps or not self.files_with_code else 0

    def _visit(self, file: File, read: Callable[[Binary, Image], T]) -> list[T] | None:
        results = []
        others: dict[str, None] = {}
        bundles = lacking = 0
        for binary in file.binaries():
            chosen = binary.matching(self.target) if self.target else binary.images
            results += [read(binary, image) for image in chosen]
            # One bundle without the target breaks its kernels. Bare code objects side by side are alternatives.
            if binary.images and binary.container in _WHOLE_PROGRAM_CONTAINERS:
                bundles += 1
                lacking += not chosen and binary.images[0].kernel_count != 0
            if not chosen:
                others |= dict.fromkeys(binary.targets)
        if others and (lacking or not results):
            self.gaps.append(Gap(file.path, list(others), lacking if results else bundles, bundles))
        return results if results or others else None


def _by_folder(gaps: list[Gap], served: set[Path]) -> list[Gap]:
    """Files that are named after their targets are alternatives, so only their folder as a whole can lack one."""
    groups: dict[Path, list[Gap]] = {}
    for gap in gaps:
        groups.setdefault(_folder_of_alternatives(gap) or gap.path, []).append(gap)
    return [
        group[0] if len(group) == 1 else Gap(path, sorted({target for gap in group for target in gap.targets}), 0, 0)
        for path, group in groups.items()
        if path not in served
    ]


def _folder_of_alternatives(gap: Gap) -> Path | None:
    """The folder that holds Kernels_gfx942.co, or gfx942/kernels.co."""
    processors = {target.partition(":")[0].lower() for target in gap.targets}
    if len(processors) != 1 or gap.lacking != gap.bundles:
        return None
    named = (path for path in (gap.path, *gap.path.parents) if min(processors) in path.name.lower())
    return next((path.parent for path in named), None)
