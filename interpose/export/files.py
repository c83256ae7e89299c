"""Makes an export in one of the formats, and writes its files."""

from pathlib import Path

from interpose.dumps import reproducer
from interpose.dumps.folder import DumpFolder
from interpose.errors import InputError
from interpose.export.cpp import export_cpp
from interpose.export.safetensors import export_safetensors
from interpose.files import make_private_folder, private_opener
from interpose.model.manifest import Export
from interpose.runtimes.runtime import runtime_named

_FOR_EVERY_RUNTIME = {"cpp": export_cpp, "safetensors": export_safetensors}


def make(dump: DumpFolder, format_name: str) -> Export:
    if format_name in _FOR_EVERY_RUNTIME:
        return _FOR_EVERY_RUNTIME[format_name](dump)
    reproducer.check_complete(dump)
    return runtime_named(dump.manifest.launch.runtime).export(dump, format_name)


def write(export: Export, folder: Path) -> list[Path]:
    paths = [folder / name for name in export.files]
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already: remove it, or give -o another folder")
    written = []
    try:
        for path, chunks in zip(paths, export.files.values(), strict=True):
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
