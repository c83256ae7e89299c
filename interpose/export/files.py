"""Writes a dump in a form that needs no interpose."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from interpose.errors import InputError
from interpose.files import make_private_folder, private_opener


@dataclass
class Export:
    """The contents of each file, produced as it is written, and what the user should know."""

    usage: str
    files: dict[str, Iterable[bytes | bytearray]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def write(self, folder: Path) -> list[Path]:
        paths = [folder / name for name in self.files]
        for path in paths:
            if path.exists() or path.is_symlink():
                raise InputError(f"{path} exists already: remove it, or give -o another folder")
        written = []
        try:
            for path, chunks in zip(paths, self.files.values(), strict=True):
                make_private_folder(folder)
                make_private_folder(path.parent)
                with open(path, "xb", opener=private_opener) as file:
                    written.append(path)
                    file.writelines(chunks)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise
        return paths
