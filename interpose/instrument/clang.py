"""Turns a HIP source into LLVM IR with the user's compiler, and IR into a code object with that compiler's clang."""

from __future__ import annotations

import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from interpose.errors import InputError
from interpose.files import read_source
from interpose.instrument.module import MAX_IR_SIZE

TARGET_FLAGS = ("--offload-arch=", "--amdgpu-target=")
_FRONT_END = re.compile(r'^ ?"?(/.+?)"? "?-cc1"? ', re.MULTILINE)
# Of the user's flags, the back end needs these again. The effect of the others is in the IR.
_FOR_THE_BACK_END = re.compile(r"-O.*|-ffp-contract=.*|-m(code-object-version=.*|(no-)?(cumode|wavefrontsize64))")


def targets_among(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The targets that the flags name, and the other flags."""
    named = [flag.partition("=")[2] for flag in flags if flag.startswith(TARGET_FLAGS)]
    others = [flag for flag in flags if not flag.startswith(TARGET_FLAGS)]
    return list(dict.fromkeys(target for names in named for target in names.split(","))), others


class Clang:
    """`command` is hipcc, or a clang that compiles HIP."""

    def __init__(self, command: str, flags: Sequence[str]) -> None:
        self._command = command
        self._flags = flags

    def ir_of(self, source: Path, target: str) -> str:
        """Optimised as the application's own build is, so that both compute the same. The target may be empty."""
        with TemporaryDirectory() as folder:
            output = Path(folder, "device.ll")
            only_ir = ["--cuda-device-only", "-gline-tables-only", "-emit-llvm", "-S", "-c", "-w", "-o", str(output)]
            _run([self._command, *self._flags, *_naming(target), *only_ir, "-xhip", str(source.absolute())])
            return read_source(output, MAX_IR_SIZE, "surrogateescape")

    def code_object(self, ir: str, target: str) -> bytes:
        """The optimiser does not run again, since it could reorder arithmetic."""
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "instrumented.ll"), Path(folder, "instrumented.hsaco")
            source.write_text(ir, "utf-8", "surrogateescape")
            device = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-Xclang", "-disable-llvm-passes"]
            flags = [flag for flag in self._flags if _FOR_THE_BACK_END.fullmatch(flag)]
            _run([self._own_clang(target), "-w", "-O3", *flags, *device, str(source), "-o", str(output)])
            return output.read_bytes()

    def _own_clang(self, target: str) -> str:
        """IR can be read only by the LLVM that wrote it, or a later one, and hipcc takes none."""
        dry_run = ["-###", "-nogpulib", "-nogpuinc", "--cuda-device-only", "-S", "-c", "-xhip", "/dev/null"]
        if found := _FRONT_END.search(_run([self._command, *_naming(target), *dry_run])):
            return found[1]
        raise InputError(f"{self._command} does not say which clang it runs: name that clang with --compiler")


def _naming(target: str) -> list[str]:
    return [TARGET_FLAGS[0] + target] if target else []


def _run(command: list[str]) -> str:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise InputError(f"cannot run {command[0]} ({error.strerror}): name the compiler with --compiler") from None
    if result.returncode:
        raise InputError(f"this command failed: {shlex.join(command)}\n{(result.stdout + result.stderr).rstrip()}")
    return result.stderr
