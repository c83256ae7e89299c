"""Asks every framework, joins their answers, and switches off one that fails."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from interpose.errors import Error, Unavailable
from interpose.frameworks.framework import NO_FACTS, Framework, LaunchFacts

if TYPE_CHECKING:
    from interpose.model.kernel import Kernel
    from interpose.model.manifest import SideFile
    from interpose.model.memory import Block
    from interpose.model.slots import Slot
    from interpose.runtimes.shim import Shim, Upcall

# Modules of this package, in the order of their links in the chain. Where two know a fact, the later one wins.
FRAMEWORKS: tuple[str, ...] = ("aclnn", "pytorch", "triton", "tensile", "cupy")


class Frameworks:
    """It knows nothing until `start`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._active: tuple[Framework, ...] = ()

    def start(self, shim: Shim) -> None:
        for module in FRAMEWORKS:
            kind = importlib.import_module(f"interpose.frameworks.{module}").FRAMEWORK
            with self._guarded(kind.name):
                self._active += (kind(shim, self._warn),)

    def launch(self, kernel: Kernel, upcall: Upcall, arguments: bytes) -> LaunchFacts:
        facts = NO_FACTS
        for framework in self._active:
            try:  # `_guarded` would cost more than most answers
                if (more := framework.launch(kernel, upcall, arguments)) is not NO_FACTS:
                    facts = LaunchFacts(more.origin.completed_by(facts.origin), facts.sources + more.sources)
            except Exception as error:
                self._switch_off(framework.name, error)
        return facts

    def block(self, address: int) -> Block | None:
        for framework in self._active:
            with self._guarded(framework.name):
                if block := framework.block(address):
                    return block
        return None

    def slots(self, kernel: Kernel, slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
        for framework in self._active:
            with self._guarded(framework.name):
                slots = framework.slots(kernel, slots)
        return slots

    def side_files(self, kernel: Kernel) -> list[SideFile]:
        files: list[SideFile] = []
        for framework in self._active:
            with self._guarded(framework.name):
                files += framework.side_files(kernel)
        return files

    def instrumented_code(self, kernel: Kernel, invocation: str | None) -> bytes:
        for framework in self._active:
            if code := framework.instrumented_code(kernel, invocation):
                return code
        if kernel.code and kernel.code.by_triton:
            cause = "it is in none of Triton's caches; set TRITON_CACHE_DIR to the one that it came from"
            raise Unavailable(cause if self._active else "--no-frameworks keeps interpose from Triton's cache")
        raise Unavailable(
            "there is no IR of it; for HIP C++, give the check's option `code` a build from `interpose instrument`"
        )

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._switch_off(name, error)

    def _switch_off(self, name: str, error: Exception) -> None:
        self._active = tuple(each for each in self._active if each.name != name)
        cause = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        self._warn(f"what {name} knows of launches is not used: {cause}; --no-frameworks hides this message")
