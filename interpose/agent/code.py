"""The binaries that the application has loaded, and which kernel in them a launch means."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from interpose import binaries
from interpose.agent.process import Process
from interpose.binaries import Binary, Image, KernelCode
from interpose.binaries.names import kernel_name
from interpose.caching import cached_property
from interpose.errors import Error, InputError
from interpose.model.kernel import Kernel
from interpose.runtimes.shim import BY_KEY, BY_NAME, RUNTIMES, Entry, NativeBinary, Passing, Source, Upcall
from interpose.text import some_of

if TYPE_CHECKING:
    from interpose.agent.events import Resume

_KEYS_SHOWN = 12


class Loaded:
    def __init__(self, process: Process, native: NativeBinary) -> None:
        self.runtime = RUNTIMES[native.runtime]
        self.library = _library(process, native)
        self.magic = native.magic
        self.images: dict[str | None, Image] = {}
        self._read: Callable[[], Binary] | None = None
        self._problem = ""
        try:
            self._read = process.adapter(self.runtime).reader(native, self.library)
        except (Error, OSError) as error:
            self._problem = str(error)

    @cached_property
    def binary(self) -> Binary:
        if self._read is None:
            raise InputError(self._problem)
        binary = self._read()
        binary.path = binary.path or (Path(self.library) if self.library else None)
        return binary

    @property
    def label(self) -> str:
        return self.library or "code in memory"


class Code:
    """It outlives a fork, as the shim's tables do."""

    def __init__(self) -> None:
        self._loaded: dict[int, Loaded] = {}
        self._images: WeakValueDictionary[object, Image] = WeakValueDictionary()  # their kernels keep them alive

    def load(self, process: Process, upcall: Upcall) -> Resume | None:
        loaded = self._find(process, upcall.binary.contents)
        process.adapter(loaded.runtime).note_load(upcall)

        def explain(_address: int, _record: None) -> None:
            if upcall.status:
                with suppress(Error):
                    self._image(process, loaded, upcall.device)

        return explain

    def unload(self, upcall: Upcall) -> None:
        self._loaded.pop(upcall.binary.contents.id, None)

    def lookup_failed(self, process: Process, upcall: Upcall) -> None:
        """The runtime is aborting and this binary may be why, or it has no kernel for a tiling key."""
        native = upcall.binary.contents
        with suppress(Error, OSError):
            if (targets := process.adapter(RUNTIMES[native.runtime]).machine_targets()) is not None:
                for target in targets:
                    _warn_of_missing_target(process, self._loaded.get(native.id) or Loaded(process, native), target)
                return
        loaded = self._find(process, native)
        with suppress(Error):
            _by_key(process, loaded, self._image(process, loaded, upcall.device), upcall.call.contents.key)

    def kernel(self, process: Process, entry: Entry, upcall: Upcall) -> Kernel:
        call, source = upcall.call.contents, upcall.source.contents if upcall.source else None
        given = call.name if entry.form & BY_NAME else source.name if source else None
        name = given.decode(errors="backslashreplace") if given else None
        key = call.key if entry.form & BY_KEY else source.key if source and source.by_key else None
        loaded = self._find(process, upcall.binary.contents) if upcall.binary else None
        if loaded is None and name is None:
            with suppress(Error):
                name = process.adapter(entry.runtime).ask_name(entry, call.function, upcall.device)
            loaded = self._only_owner(process, name, upcall.device) if name else None
        library = loaded.library if loaded else None
        if entry.variety == Passing.OPAQUE:
            return _unread(entry.runtime, name or entry.name, library, "AI CPU and fusion launches are not decoded")
        image = None
        try:
            if loaded is None:
                raise InputError("its code was not seen being loaded")
            image = self._image(process, loaded, upcall.device)
            code = _by_name(image, name) if key is None else _by_key(process, loaded, image, key)
            return kernel_of(image, code, library)
        except (Error, OSError) as error:
            unnamed = f"unknown kernel {call.function:#x}" if key is None else f"tiling key {key}"
            return _unread(entry.runtime, name or unnamed, library, str(error))

    def _find(self, process: Process, native: NativeBinary) -> Loaded:
        if native.id in self._loaded:
            return self._loaded[native.id]
        new = Loaded(process, native)
        if (loaded := self._loaded.setdefault(native.id, new)) is new:
            _call_load_hooks(process, loaded)
        return loaded

    def _image(self, process: Process, loaded: Loaded, device: int) -> Image:
        adapter = process.adapter(loaded.runtime)
        target = adapter.target(device)
        if target not in loaded.images:
            binary = loaded.binary
            if target:
                _warn_of_missing_target(process, loaded, target)
            image = adapter.choose_image(binary, target)
            loaded.images[target] = self._decoded_once(process, loaded, image)
        return loaded.images[target]

    def _decoded_once(self, process: Process, loaded: Loaded, image: Image) -> Image:
        """Code that is loaded again gets its earlier image, with all that was decoded of it."""
        key = image.code_hash, loaded.library, loaded.magic  # the last two can add to what the bytes say
        if (earlier := self._images.get(key)) is None:
            # Searching the operator packages takes a while, and only hooks read tensors' names.
            earlier = self._images[key] = binaries.find_description(image) if process.hooks["on_launch"] else image
        return earlier

    def _only_owner(self, process: Process, name: str, device: int) -> Loaded | None:
        owners = []
        for loaded in list(self._loaded.values()):
            with suppress(Error, OSError):
                if self._image(process, loaded, device).kernel(name):
                    owners.append(loaded)
        return owners[0] if len(owners) == 1 else None


def kernel_of(image: Image, code: KernelCode, library: str | None) -> Kernel:
    return Kernel(code.symbol, code.name, code.demangled, image.code_hash, library, None, image, code, code.tiling_key)


def _warn_of_missing_target(process: Process, loaded: Loaded, target: str) -> None:
    if problem := process.adapter(loaded.runtime).missing_code(loaded.binary, target):
        process.journal.warn(f"{loaded.label} {problem}")


def _unread(runtime: str, symbol: str, library: str | None, problem: str) -> Kernel:
    name = kernel_name(runtime, symbol)
    return Kernel(symbol, name, binaries.demangle(name), None, library, problem)


def _by_name(image: Image, name: str | None) -> KernelCode:
    if image.format != "elf":
        raise InputError(f"it is {image.format}, which does not describe its kernels")
    if code := image.kernel(name or next(iter(image.symbols), "")):
        return code
    raise InputError(f"its code object for {image.target} has no kernel of that name")


def _by_key(process: Process, loaded: Loaded, image: Image, key: int) -> KernelCode:
    if code := image.kernel_for_key(key):
        return code
    keys = sorted(kernel.tiling_key or 0 for kernel in image.kernels)
    shown = some_of(list(map(str, keys)), _KEYS_SHOWN)
    name = f" ({image.kernels[0].name})" if keys else ""
    message = f"{loaded.label}{name} has no kernel for tiling key {key}; its keys are {shown or 'none'}"
    process.journal.warn(message, stops_launches=True)
    raise InputError("its binary has no such kernel")


def _library(process: Process, native: NativeBinary) -> str | None:
    if native.form == Source.FILE:
        return os.fsdecode(native.path) if native.path else None
    path = process.shim.agent.library_around(native.origin)
    return None if path is None else os.path.realpath(os.fsdecode(path) or "/proc/self/exe")


def _call_load_hooks(process: Process, loaded: Loaded) -> None:
    for hook in process.hooks["on_load"]:
        try:
            binary = loaded.binary
        except (Error, OSError):  # libraries try files that do not exist; a launch from this one would say why
            return
        process.shim.note_hook(hook.name)
        try:
            hook.function(binary)
        except BaseException as error:
            process.journal.failed(f"hook {hook.name}", f"the load of {loaded.label}", error)
