"""Changes a CANN launch. The runtime gets a copy, so the application's structs and handles stay as they are."""

from __future__ import annotations

import ctypes
import struct

from interpose.errors import Refused
from interpose.model.record import HAS_TILING, PATCH_LIMIT, ArgumentBlock, Geometry
from interpose.model.slots import WORD, Slot
from interpose.runtimes.cann import expansion, placement
from interpose.runtimes.cann.abi import LOAD_OPTION_MAGIC, MARK_OF_CURRENT_STRUCTS, ArgsEx, DevBinary, option_list
from interpose.runtimes.cann.adapter import CannAdapter
from interpose.runtimes.cann.registering import magic_for
from interpose.runtimes.device import CallFailed
from interpose.runtimes.editor import Editor, Edits, appended_slot
from interpose.runtimes.other_build import OtherBuild
from interpose.runtimes.shim import BY_KEY, HOST_SYMBOL, Passing

_MOST_STAGED = 2624
_WITHOUT_HANDLE = {
    "rtsLaunchKernelWithConfig": "rtsLaunchKernelWithHostArgs",
    "aclrtLaunchKernelWithConfig": "aclrtLaunchKernelWithHostArgs",
    "rtLaunchKernelByFuncHandle": "rtLaunchKernelByFuncHandleV3",
    "rtLaunchKernelByFuncHandleV2": "rtLaunchKernelByFuncHandleV3",
    "rtLaunchKernelExByFuncHandle": "rtLaunchKernelByFuncHandleV3",
}


class CannEditor(Editor):
    adapter: CannAdapter
    _patched: tuple[tuple[int, int], ...] = ()  # addresses of each patched word: the application's, and ours

    def check_assignment(self, edits: Edits, offset: int, size: int) -> None:
        self._check_editable()
        filled = [patch[0] for patch in edits.block.patches]
        if self.entry.variety == Passing.HANDLE:
            filled += [slot.offset for slot in edits.slots if slot.is_runtime_address]
        if any(start < offset + size and offset < start + WORD for start in filled):
            raise Refused(f"the runtime fills in the word at offset {offset}; to change inline data, set host_data")

    def check_skip(self) -> None:
        pass

    def append(self, edits: Edits, pointer: int, offset: int | None) -> tuple[Edits, int]:
        self._check_editable()
        block = edits.block
        if self.entry.variety == Passing.POINTERS:
            return self.fill_declared_pointer(edits, len(block.data), pointer, offset)
        patches = [expansion.Patch(*patch) for patch in block.patches]
        tiling = patches.pop(0) if block.flags & HAS_TILING else None
        arguments = expansion.HostArguments(block.data, tiling, tuple(patches))
        is_310p = "310p" in (self.adapter.target(self.upcall.device) or "").lower()
        code = edits.replacement.build.code if edits.replacement else self.context.code
        is_given = offset is not None
        if offset is None and not edits.appended:
            offset = placement.by_builds(self.context.code, code)
        if offset is None:
            from_handle = self.entry.variety == Passing.HANDLE
            offset = placement.by_layout(
                self.context.code, block, edits.slots, from_handle=from_handle, is_310p=is_310p
            )
        last = edits.slots[-1] if edits.slots else Slot(0, 0)
        keeps_last_word = is_310p or not (last.hidden or last.kind == "word")
        grown, offset = expansion.expand(arguments, pointer, offset, overflow_slot=keeps_last_word)
        if any(slot.offset < offset < slot.end for slot in edits.slots):
            raise Refused(f"offset {offset} lies inside a parameter")
        shift = len(grown.data) - len(block.data)
        before = [slot for slot in edits.slots if slot.offset < offset]
        after = [slot._replace(offset=slot.offset + shift) for slot in edits.slots[len(before) :]]
        if misfit := placement.misfit(code, edits.slots, offset):
            if misfit.is_unreadable and not is_given:
                raise Refused(misfit.text)
            self.context.warn(misfit.text)
        block = ArgumentBlock(grown.data, grown.patches, block.flags)
        return edits._replace(block=block, slots=(*before, appended_slot(offset), *after), appended=True), offset

    def check_geometry(self, old: Geometry, new: Geometry) -> None:
        super().check_geometry(old, new)
        self._check_editable()
        if "SIMT" not in self.entry.name and new != old.changed(grid=(new.grid[0], 1, 1)):
            raise Refused(f"{self.entry.name} takes only a number of blocks")

    def load(self, build: OtherBuild) -> int:
        self._check_editable()
        image, code = build.image, build.code
        device = self.adapter.device(self.upcall.device)
        naming = self.entry.form & (HOST_SYMBOL | BY_KEY)
        if (image.code_hash, naming) not in device.binaries:
            magic, data = magic_for(image, code.symbol, None), image.data
            if naming:
                name = "rtRegisterAllKernel" if naming == BY_KEY else "rtDevBinaryRegister"
                handle = device.result(name, DevBinary(magic, 0, data, len(data)), ...)
            else:
                options = option_list({LOAD_OPTION_MAGIC: magic})
                handle = device.result("rtsBinaryLoadFromData", data, len(data), options, ...)
            device.binaries[image.code_hash, naming] = handle
        handle = device.binaries[image.code_hash, naming]
        symbol = code.symbol.encode()
        if naming == BY_KEY:
            return handle
        if not naming:
            return device.result("rtsFuncGetByName", handle, symbol, ...)
        if (handle, code.symbol) not in device.stubs:
            stub = ctypes.create_string_buffer(b"interpose_%x_%s" % (handle, symbol))  # a unique address and name
            device.check("rtFunctionRegister", handle, stub, stub, symbol, 0)
            device.stubs[handle, code.symbol] = stub
        return ctypes.addressof(device.stubs[handle, code.symbol])

    def send(self, edits: Edits) -> None:
        variety, block = self.entry.variety, edits.block
        if variety == Passing.POINTERS:
            self.call.params = self.pointer_array(edits)
        elif variety == Passing.STAGED:
            if len(block.data) > _MOST_STAGED:  # asking would leave an error for the application to find
                raise Refused(f"rtLaunch takes at most {_MOST_STAGED} bytes of arguments, not {len(block.data)}")
            if status := self.adapter.here("rtSetupArgument", block.data, len(block.data), 0):
                raise CallFailed("rtSetupArgument", status)
        else:
            self._send_block(self._with_hidden_words(edits) if variety == Passing.HANDLE else block)
        if self.entry.name in _WITHOUT_HANDLE:
            self.adapter.shim.redirect(self.call, _WITHOUT_HANDLE[self.entry.name])
        if edits.replacement:
            self.call.function = edits.replacement.function
            if self.entry.form & BY_KEY:
                self.call.key = edits.replacement.build.code.tiling_key or 0

    def _send_block(self, block: ArgumentBlock) -> None:
        call, variety = self.call, self.entry.variety
        on_device = self.context.device_address is not None
        if on_device and self.context.captured:
            self.context.warn("the graph gets a copy of its device-side arguments, and will miss later writes to them")
        address = self.context.upload(block.data) if on_device else self.keep(bytearray(block.data))
        tiling = block.patches[0] if block.flags & HAS_TILING else None
        others = block.patches[bool(tiling) :]
        table = self.keep(b"".join(struct.pack("<II", *patch) for patch in others)) if others else 0
        if block.patches and variety != Passing.HANDLE:
            pairs = zip(self.context.original.patches, block.patches, strict=True)
            self._patched = tuple((self.upcall.arguments + old[0], address + new[0]) for old, new in pairs)
        if variety in (Passing.EX, Passing.BUILT):
            ex = ArgsEx(address, table, len(block.data), *(tiling or (0, 0)), len(others), bool(tiling), on_device)
            call.args_ex = self.keep(ex)
        else:
            call.args, call.size = address, len(block.data)
            call.placeholders, call.placeholder_count = table, len(others)

    def _with_hidden_words(self, edits: Edits) -> ArgumentBlock:
        """The runtime adds them to a handle, but not to the plain arguments that we send in its place."""
        device, data = self.adapter.device(self.upcall.device), bytearray(edits.block.data)
        for slot in edits.slots:
            if slot.is_runtime_address:
                address = device.sync_address if slot.kind == "ffts" else device.overflow_address
                if address is None:
                    raise Refused(f"the runtime does not tell what it would put in the {slot.kind} slot")
                data[slot.offset : slot.end] = address.to_bytes(WORD, "little")
        return edits.block._replace(data=bytes(data))

    def finish(self, status: int) -> None:
        """The runtime writes the device's addresses into the buffer that it is given."""
        for theirs, ours in self._patched if status == 0 else ():
            ctypes.memmove(theirs, ours, WORD)

    def _check_editable(self) -> None:
        if self.entry.variety == Passing.OPAQUE or not self.context.original.data:
            raise Refused(f"the arguments of this {self.entry.name} are not known, so it cannot be changed")
        if len(self.context.original.patches) >= PATCH_LIMIT:  # the record may have left some out
            raise Refused(f"this launch has {PATCH_LIMIT:,} or more host inputs, so it cannot be changed")
        if self.entry.variety == Passing.HANDLE and self.context.code is None:
            raise Refused("the kernel could not be read, so the layout of its argument handle is not known")
        if self.entry.name == "rtLaunchKernelExByFuncHandle" and self.call.other_attribute_count:
            raise Refused("a changed launch would lose the group attribute of this rtLaunchKernelExByFuncHandle")
        if self.entry.variety in (Passing.EX, Passing.BUILT) and not self.adapter.here.has(MARK_OF_CURRENT_STRUCTS):
            raise Refused(f"this CANN is older than 8.5, so its {self.entry.name} can be recorded, but not changed")
        if self.entry.name in _WITHOUT_HANDLE and not self.adapter.here.has(_WITHOUT_HANDLE[self.entry.name]):
            raise Refused(f"this runtime has no {_WITHOUT_HANDLE[self.entry.name]} to send a changed launch through")
