"""Cross-compiles the shim for aarch64."""

import os

from tests.bed.cache import REPOSITORY, cached, check, tool

COMPILER = "aarch64-linux-gnu-gcc"


def libraries():
    """The folder of the shim and the bootstrap library."""
    native = REPOSITORY / "native"

    def build(folder):
        settings = [f"CC={tool(COMPILER)}", "CFLAGS=-O1", "WARNINGS=-Wall -Wextra -Werror"]
        check(tool("make"), "-C", native, *settings, env=os.environ | {"OUT": str(folder)})

    return cached("arm64-shim", [native / "Makefile", *sorted(native.rglob("*.*"))], build)
