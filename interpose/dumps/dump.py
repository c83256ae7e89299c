"""Opens a dump."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpose.caching import cached_property
from interpose.datatypes import dtypes
from interpose.dumps.folder import DumpFolder
from interpose.dumps.manifest_json import MANIFEST, from_json, to_json
from interpose.dumps.views import View, find_view, views
from interpose.errors import InputError
from interpose.files import file_inside, read_json
from interpose.runtimes.runtime import Runtime, all_runtimes

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _launcher_files() -> dict[str, Runtime]:
    return {runtime.launcher_file: runtime for runtime in all_runtimes().values() if runtime.launcher_file}


def is_dump(path: Path) -> bool:
    """Whether a folder is meant to be a dump, be it one of a vendor's tool or an unfinished one."""
    return any(os.path.lexists(_folder(path) / name) for name in (MANIFEST, *_launcher_files(), "buffers"))


def _folder(path: Path) -> Path:
    return path.parent if path.name in (MANIFEST, *_launcher_files()) and path.is_file() else path


def _open_folder(path: Path) -> DumpFolder:
    if not is_dump(path):
        if not path.is_dir():
            raise InputError(
                f"{path} is not a folder: unpack it first" if path.exists() else f"there is no dump at {path}"
            )
        inside = next(
            (found for depth in ("*", "dumps/*", "*/dumps/*") for found in path.glob(f"{depth}/{MANIFEST}")), None
        )
        hint = f"; name one of the dumps in it, such as {inside.parent}" if inside else ""
        raise InputError(f"{path} is not a dump: it has no {MANIFEST}{hint}")
    if not os.path.lexists(path / MANIFEST) and (path / "buffers").exists():
        raise InputError(f"the dump {path} is incomplete: it has no {MANIFEST}, so its process died while writing it")
    name = next(name for name in (MANIFEST, *_launcher_files()) if os.path.lexists(path / name))
    try:
        if name == MANIFEST:
            return DumpFolder(path, from_json(read_json(file_inside(path, MANIFEST))))
        foreign = _launcher_files()[name].read_launcher_file(path)
        return DumpFolder(path, from_json(json.loads(json.dumps(to_json(foreign)))), trusted=True)  # for its checks
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path / name}: {error}") from None


class Dump:
    """One saved launch. `path` is its folder, and `manifest` is what docs/dump-format.md describes.

    A buffer is an argument's position, or one of `names`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = _open_folder(_folder(Path(path)))
        self.path = self._folder.path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(json.dumps(to_json(self._folder.manifest)))
        return document

    @property
    def names(self) -> list[str]:
        """Those of all buffers."""
        return list(dict.fromkeys(view.name for view in views(self._folder.manifest)))

    def read(self, buffer: int | str, *, after: bool = False) -> bytes:
        """The bytes from a pointer on, as they were before the kernel ran, or after."""
        return self._read(find_view(self._folder.manifest, buffer), after)

    def array(self, buffer: int | str, dtype: Any = None, *, after: bool = False) -> NDArray[Any]:
        """The same as an array, shaped if the shape is known. `dtype` is a name or anything numpy takes."""
        view = find_view(self._folder.manifest, buffer)
        dtype = view.dtype if dtype is None else dtype
        if dtype is None:
            raise InputError(f"the dtype of {view.name} is unknown: pass one, as in array({buffer!r}, 'float32')")
        element = dtypes.array_type(dtype)
        data = self._read(view, after)
        return view.arrangement(len(data) // element.itemsize).array(data, element).copy()

    def _read(self, view: View, after: bool) -> bytes:
        data = self._folder.read(view.address, view.size, "after" if after else "before")
        if view.size and not data:
            lacks = "; ".join(self._folder.manifest.lacks)
            raise InputError(
                f"{view.name} was not saved {'after' if after else 'before'} the kernel; the dump lacks {lacks}"
            )
        return data

    def __repr__(self) -> str:
        return f"<Dump of {self._folder.manifest.launch.kernel.name!r} in {self.path}>"


def folder_of(dump: Dump) -> DumpFolder:
    """The rest of the reader, which is not public."""
    return dump._folder
