"""Writes dumps from inside the application: the code, the memory, the vendor's side files, then the manifest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from interpose.dumps.contents import Contents, NoRoom
from interpose.dumps.files import DumpFiles
from interpose.dumps.folder import DumpFolder
from interpose.dumps.memory_copy import MemoryCopy
from interpose.errors import Unavailable
from interpose.model.description import LaunchDescription
from interpose.model.frames import stored
from interpose.model.kernel import launch_file_name
from interpose.model.manifest import Hex, Manifest, SideFile
from interpose.runtimes.runtime import runtime_named
from interpose.text import byte_count

if TYPE_CHECKING:
    from interpose.config import Config
    from interpose.frameworks.registry import Frameworks
    from interpose.model.launch import Launch


class RunFolder(Protocol):
    """The folder of the process that dumps."""

    path: Path

    def append(self, event: str, **fields: Any) -> None: ...

    def numbered(self, name: str) -> Iterator[str]: ...


class Dumper:
    def __init__(self, folder: RunFolder, config: Config, frameworks: Frameworks) -> None:
        self.folder = folder
        self.config = config
        self.frameworks = frameworks
        self.contents = Contents(folder.path, config.max_size)
        self._kept: list[PendingDump] = []  # under keep_last, oldest first

    def begin(
        self, launch: Launch, description: LaunchDescription, *, inputs: bool, tentative: bool
    ) -> PendingDump | None:
        """Leave a valid dump of the launch's inputs on disk. None if max_size has no room even for its code."""
        dump = PendingDump(self, launch, _manifest(launch, description), self._new_folder(launch), tentative)
        try:
            dump.save_launch(inputs)
        except BaseException as error:
            dump.discard()
            if not isinstance(error, NoRoom):
                raise
            launch.warn(f"max_size ({byte_count(self.config.max_size)}) is used up, so launches go undumped: raise it")
            launch.count("dumps left out by max_size")
            return None
        if not tentative:
            dump.announce()
        return dump

    def keep(self, dump: PendingDump) -> None:
        if self.config.keep_last is None:
            return
        if dump not in self._kept:
            self._kept.append(dump)
        for surplus in self._least_wanted()[: -self.config.keep_last]:
            self._evict(surplus)

    def make_room(self) -> bool:
        """Under keep_last the newest dump is the one that matters, so an older one gives way to it."""
        return any(map(self._evict, self._least_wanted()))

    def _least_wanted(self) -> list[PendingDump]:
        """Oldest first, but those without inputs before any other: after a fault, no later launch has them."""
        return sorted(self._kept, key=lambda dump: dump.manifest.has_inputs)

    def _evict(self, dump: PendingDump) -> bool:
        if not (dump.finished and self.forget(dump)):  # some thread is still writing it, or has removed it
            return False
        dump.discard()
        return True

    def forget(self, dump: PendingDump) -> bool:
        with suppress(ValueError):
            self._kept.remove(dump)
            return True
        return False

    def _new_folder(self, launch: Launch) -> Path:
        (self.folder.path / "dumps").mkdir(mode=0o700, exist_ok=True)
        for name in self.folder.numbered(f"dumps/{launch_file_name(launch.index, launch.kernel)}"):
            path = self.folder.path / name
            with suppress(FileExistsError):
                path.mkdir(mode=0o700)
                break
        return path


class PendingDump:
    def __init__(self, dumper: Dumper, launch: Launch, manifest: Manifest, path: Path, tentative: bool) -> None:
        self.path = path
        self.manifest = manifest
        self.finished = False
        self._dumper = dumper
        self._launch = launch
        self._is_tentative = tentative
        self._runtime = runtime_named(launch.runtime)
        self._files = DumpFiles(path, manifest, dumper.contents, lambda: not tentative and dumper.make_room())
        self._memory = MemoryCopy(launch, self._files)
        self._announced: list[str] | None = None

    def save_launch(self, inputs: bool) -> None:
        manifest, kernel = self.manifest, self._launch.kernel
        (self.path / "buffers").mkdir(mode=0o700)
        if kernel.image:
            manifest.code = self._files.store(*SideFile.of(self._runtime.code_file, kernel.image.data))
        else:
            manifest.left_out.append(f"the code: {kernel.problem or 'its load was not seen'}")
        if manifest.launch.spans_graph:
            manifest.left_out.append("the memory around this kernel alone: the dump spans the whole graph")
        self._files.reserve_manifest()
        if manifest.launch.captured:
            manifest.left_out.append("device memory: the launch was captured into a graph, so it did not run then")
        elif inputs:
            manifest.has_inputs = self._memory.save("before")
        else:
            manifest.left_out.append("the inputs: the dump was asked for after the launch")
        self._save_side_files()
        self._files.write_manifest()

    def finish(self) -> None:
        """Add the outputs, now that the real call has returned."""
        launch, manifest = self._launch, self.manifest
        manifest.status, manifest.finished = launch.status, True
        try:
            if manifest.status is None:
                manifest.left_out.append("the outputs: a hook skipped the launch")
            elif manifest.status:
                manifest.left_out.append(f"the outputs: the launch call failed with error {manifest.status}")
            elif not manifest.launch.captured:
                manifest.has_outputs = self._memory.save("after")
            if (launch.argument_block, launch.kernel) != (manifest.launch.arguments, manifest.launch.kernel):
                manifest.left_out.append(
                    "what a hook changed in the launch after it was saved"  # a check may itself be that hook
                    if self._is_tentative
                    else "what a later hook changed in the launch: put dump after that hook"
                )
            self._files.write_manifest()
        finally:
            self.finished = True
        self.announce()

    def announce(self) -> None:
        manifest, kernel = self.manifest, self.manifest.launch.kernel
        if manifest.left_out != self._announced:
            for warning in manifest.launcher_warnings if self._announced is None else ():
                self._launch.warn(f"{self._runtime.launcher_file} cannot describe {kernel.name} exactly: {warning}")
            self._announced = list(manifest.left_out)
            path = str(self.path.relative_to(self._dumper.folder.path))
            event = {"launch": manifest.launch.launch_index, "kernel": kernel.symbol, "path": path}
            self._dumper.folder.append(
                "dump", **event, graph_launch=manifest.launch.graph_launch, left_out=self._announced
            )
        self._dumper.keep(self)

    def discard(self) -> None:
        self._dumper.forget(self)
        self._files.remove()

    def _save_side_files(self) -> None:
        try:
            for file in self._runtime.side_files(DumpFolder(self.path, self.manifest, trusted=True)):
                self._files.store(*file)
        except NoRoom:
            self.manifest.launcher_warnings = []
            self.manifest.left_out.append(f"{self._runtime.launcher_file} and its input files: past --max-size")
        for file in self._dumper.frameworks.side_files(self._launch.kernel):
            try:
                self._files.store(*file)
            except NoRoom:
                self.manifest.left_out.append(f"{file.name}: past --max-size")


def _manifest(launch: Launch, description: LaunchDescription) -> Manifest:
    """All but the memory."""
    runtime = runtime_named(launch.runtime)
    manifest = Manifest(description, os.getpid(), launch.rank, launch.target, finished=False)
    manifest.stack = stored(launch.stack)
    if (magic := runtime.magic(launch.kernel)) is not None:
        manifest.magic = Hex(magic)
    try:
        manifest.launch = description.with_tiling(launch.tiling_layout, launch.tiling_data)
    except Unavailable as error:
        manifest.left_out.append(f"the tiling data: {error}")
    return manifest
