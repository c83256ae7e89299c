import os

from tests.bed.cache import REPOSITORY, cached, check, tool

LIBRARIES = ("libinterpose.so", "libanchor.so")
ARM64_COMPILER = "aarch64-linux-gnu-gcc"


def arm64_libraries():
    """The folder of the shim and the anchor, cross-compiled."""
    native = REPOSITORY / "native"

    def build(folder):
        settings = [f"CC={tool(ARM64_COMPILER)}", "WARNINGS=-Wall -Wextra -Werror"]
        check(tool("make"), "-C", native, *settings, env=os.environ | {"OUT": str(folder)})

    return cached("arm64-shim", sorted(native.iterdir()), build)
