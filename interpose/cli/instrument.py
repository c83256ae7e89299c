"""interpose instrument: builds a HIP source or LLVM IR for `--check memory`."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from interpose import binaries
from interpose.binaries.bundles import write_bundle
from interpose.errors import InputError
from interpose.files import read_source
from interpose.instrument.clang import Clang, targets_among
from interpose.instrument.contents import Contents
from interpose.instrument.module import MAX_IR_SIZE
from interpose.instrument.rewriter import instrument
from interpose.instrument.triton import TritonCompiler
from interpose.text import counted, printable

TAKES_FLAGS = True
_IR_SUFFIXES = (".ll", ".llir")
_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "interpose instrument FILE -o OUT [--compiler PROGRAM] [-- FLAGS...]"
    parser.epilog = "FLAGS are those that the program is compiled with, such as -O2, -I, -D and --offload-arch."
    parser.add_argument("file", type=Path, metavar="FILE", help="a HIP source, or LLVM IR in a .ll or .llir file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the code object to write")
    parser.add_argument("--compiler", metavar="PROGRAM", help="hipcc by default; for Triton's IR, python")


def run(arguments: argparse.Namespace) -> int:
    file, output = arguments.file, arguments.output
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    if output.exists() and output.samefile(file):
        raise InputError(f"-o names the input, {file}; give it another file")
    if file.suffix == ".llir" and file.with_suffix(".json").is_file():
        if arguments.flags:
            raise InputError(f"Triton's IR takes no flags: its options are in {file.with_suffix('.json')}")
        code, contents = _with_triton(file, TritonCompiler(arguments.compiler or "python"))
    else:
        code, contents = _with_clang(file, arguments.compiler or "hipcc", arguments.flags)
    output.write_bytes(code)
    for line in _summary(output, code, contents):
        print(printable(line))
    return 0


def _with_triton(file: Path, compiler: TritonCompiler) -> tuple[bytes, Contents]:
    """One name has many builds, so the result says which one it stands for."""
    ir, options = read_source(file, MAX_IR_SIZE, "surrogateescape"), file.with_suffix(".json")
    first = file.with_suffix(".hsaco")
    original = first.read_bytes() if first.is_file() else compiler.code_object(ir, options)
    return compiler.instrumented(ir, options, binaries.parse(original).images[0].code_hash)


def _with_clang(file: Path, command: str, flags: Sequence[str]) -> tuple[bytes, Contents]:
    targets, others = targets_among(flags)
    clang, codes = Clang(command, others), {}
    for given in targets or [""]:
        is_ir = file.suffix in _IR_SUFFIXES
        ir = read_source(file, MAX_IR_SIZE, "surrogateescape") if is_ir else clang.ir_of(file, given)
        try:
            result = instrument(ir)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        if not (target := given or result.target):
            raise InputError(f"{file} names no target: add one, as in -- --offload-arch=gfx90a")
        if result.target and result.target.partition(":")[0] != target.partition(":")[0]:
            raise InputError(f"{file} is for {result.target}, and cannot be compiled for {target}")
        codes[target] = clang.code_object(result.ir, target)
    return write_bundle(codes) if len(codes) > 1 else codes.popitem()[1], result.contents


def _summary(output: Path, code: bytes, contents: Contents) -> list[str]:
    kernels, targets = counted(len(contents.unchecked), "kernel"), ", ".join(binaries.parse(code).targets)
    lines = [f"{output}: {kernels} for {targets}, with checks at {counted(len(contents.sites), 'place')}"]
    left = Counter(each for instructions in contents.unchecked.values() for each in instructions)
    for what, count in left.most_common(_MOST_LISTED):
        lines.append(f"unchecked: {what}" + f" ({count} times)" * (count > 1))
    return lines + [f"unchecked: {len(left) - _MOST_LISTED} more"] * (len(left) > _MOST_LISTED)
