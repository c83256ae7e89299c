"""Compiles a Triton kernel's LLVM IR with Triton itself. No other LLVM is new enough to read it."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from interpose.errors import InputError
from interpose.instrument.contents import Contents

COMPILE_SECONDS = 600
_SCRIPT = Path(__file__).with_name("templates") / "compile_with_triton.py.in"


class TritonCompiler(NamedTuple):
    """`packages` is the folder that holds Triton, if this Python may not find it alone."""

    python: str
    packages: str = ""
    environment: Mapping[str, str] | None = None

    def instrumented(self, ir: str, options: Path, code_hash: str) -> tuple[bytes, Contents]:
        from interpose.instrument.rewriter import instrument

        result = instrument(ir, code_hash)
        return self.code_object(result.ir, options), result.contents

    def code_object(self, ir: str, options: Path) -> bytes:
        """`options` is the .json file that Triton wrote for the first build."""
        with TemporaryDirectory() as folder:
            source, output = Path(folder, "kernel.llir"), Path(folder, "kernel.hsaco")
            source.write_text(ir, "utf-8", "surrogateescape")
            command = [self.python, str(_SCRIPT), self.packages, str(options), str(source), str(output)]
            try:
                result = subprocess.run(
                    command, input=b"", capture_output=True, env=self.environment, timeout=COMPILE_SECONDS
                )
            except OSError as error:
                raise InputError(f"cannot run {self.python}: {error.strerror}") from None
            except subprocess.TimeoutExpired:
                raise InputError(f"Triton took more than {COMPILE_SECONDS} s to compile it") from None
            if result.returncode:
                cause = result.stderr.decode(errors="replace").strip()[-1000:] or f"status {result.returncode}"
                raise InputError(f"Triton in {self.python} could not compile it: {cause}")
            return output.read_bytes()
