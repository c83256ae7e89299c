"""interpose extract: writes the bare code objects of a file, a folder or a wheel."""

import argparse
import json
import os
from collections import Counter
from pathlib import Path

from interpose.binaries import Binary, Image
from interpose.binaries.survey import Survey
from interpose.errors import InputError
from interpose.text import file_name, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, a folder or a wheel")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument("--target", help="only the code for this device, such as gfx90a:xnack- or Ascend910B1")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    survey = Survey(arguments.paths, arguments.target)
    numbers: Counter[str] = Counter()
    written: list[dict[str, str]] = []

    def extract(binary: Binary, image: Image) -> None:
        sign = "-" if image.target.endswith("-") else ""  # the sign of xnack-, which file_name would trim
        stem = f"{file_name(binary.path.name if binary.path else '')}.{file_name(image.target)}{sign}"
        path = arguments.output / f"{stem}.{numbers[stem]}.{image.suffix}"
        numbers[stem] += 1
        _write(path, image.data)
        written.append({"path": str(path), "source": str(binary.path), "target": image.target, "format": image.format})

    list(survey.visit(extract))
    if arguments.json:
        print(json.dumps({"files": written}))
    else:
        for file in written:
            print(printable(file["path"]))
    return survey.conclude()


def _write(path: Path, data: bytes) -> None:
    if os.path.lexists(path):
        if path.is_file() and path.read_bytes() == data:
            return
        raise InputError(f"{path} exists and holds something else; remove it, or give -o another folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        try:
            file.write(data)
            file.flush()
        except OSError as error:
            path.unlink()
            raise InputError(f"cannot write {path}: {error.strerror}") from None
