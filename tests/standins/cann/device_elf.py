"""Writes device ELF files laid out like those of the Ascend C compiler, with arbitrary bytes for code."""

import struct
from dataclasses import dataclass

ROLES = {"tensor": 1, "input": 2, "output": 3, "workspace": 4, "tiling": 7, "overflow": 10, "ffts": 11}
KERNEL_TYPES = {"aic": 2, "aiv": 3, "mix": 4, "aic_fallback": 6, "aiv_fallback": 7}
PROGBITS, SYMTAB, STRTAB, NOTE = 1, 2, 3, 7
UNKNOWN_SIZE = 2**64 - 1


@dataclass(frozen=True)
class Kernel:
    """One kernel of a file. Its symbol is <name>[_<key>], and twice that with mix suffixes if core is "mix".

    roles gives one DFX record per slot: a key of ROLES or "list", or (role, word, ...) with the record's further
    words, such as ("tiling", 16) or ("input", bytes, rank, *dims). parameters gives (offset, size) for each parameter.
    A fallback core has one symbol, with a mix suffix. cross_core adds the record for synchronising across cores.
    With metadata=False there is no .ascend.meta section, as in most of mx-driving's files.
    """

    name: str
    key: int | None = 0
    arg_size: int = 32
    core: str = "aiv"
    roles: tuple = ()
    parameters: tuple = ()
    metadata: bool = True
    for_310p: bool = False
    cross_core: bool = False

    @property
    def symbols(self):
        stem = self.name if self.key is None else f"{self.name}_{self.key}"
        halves = {"mix": ("aic", "aiv"), "aic_fallback": ("aic",), "aiv_fallback": ("aiv",)}.get(self.core, ())
        return [f"{stem}_mix_{half}" for half in halves] or [stem]


def tlv(kind, value):
    return struct.pack("<HH", kind, len(value)) + value


def dfx_record(role):
    name, *words = [role] if isinstance(role, str) else role
    if name == "list":
        words = [3 << 16 | ROLES["input"], *(words or [UNKNOWN_SIZE, 4])]
    elif name in ("tensor", "input", "output"):
        words = [1 << 16 | ROLES[name], *(words or [UNKNOWN_SIZE])]
    else:
        words = [1 << 16 | ROLES[name], *words]
    return struct.pack(f">HH{len(words)}Q", 5, len(words), *words)


def metadata(kernel):
    values = tlv(1, struct.pack("<I", KERNEL_TYPES[kernel.core]))
    if kernel.cross_core:
        values += tlv(2, struct.pack("<I", 1))
    if kernel.core == "mix":
        values += tlv(3, struct.pack("<HH", 1, 2))
    if kernel.roles:
        values += tlv(4, b"".join(map(dfx_record, kernel.roles)))
    if kernel.parameters:
        values += tlv(16, struct.pack("<IQ", len(kernel.parameters), kernel.arg_size))
    for index, (offset, size) in enumerate(kernel.parameters):
        values += tlv(17, struct.pack("<4IHH16x", index, index, offset, size, min(size, 8), 0))
    return values


def string_table(names):
    table, offsets = b"\0", {}
    for name in names:
        offsets[name] = len(table)
        table += name.encode() + b"\0"
    return table, offsets


def write(kernels, text):
    """The bytes of a file whose .text section, shared out between the functions, is text."""
    functions = [(symbol, kernel) for kernel in kernels for symbol in kernel.symbols]
    strings, name_at = string_table(name for symbol, _ in functions for name in (symbol, f"{symbol}__"))
    size = len(text) // len(functions)
    symbols = bytes(24)
    for index, (symbol, _) in enumerate(functions):
        symbols += struct.pack("<IBBHQQ", name_at[symbol], 0x12, 0, 1, index * size, size)
        # A weak object marks the function's entry in __CCE_KernelArgSize.
        symbols += struct.pack("<IBBHQQ", name_at[f"{symbol}__"], 0x21, 0, 2, index * 4, 4)
    sections = [
        (".text", PROGBITS, text),
        ("__CCE_KernelArgSize", PROGBITS, b"".join(struct.pack("<I", kernel.arg_size) for _, kernel in functions)),
        *((f".ascend.meta.{symbol}", NOTE, metadata(kernel)) for symbol, kernel in functions if kernel.metadata),
        (".symtab", SYMTAB, symbols),
    ]
    section_names, section_name_at = string_table([*(name for name, _, _ in sections), ".shstrtab", ".strtab"])
    sections += [(".shstrtab", STRTAB, section_names), (".strtab", STRTAB, strings)]

    body, table = b"", bytes(64)
    for name, kind, data in sections:
        link, info, entry_size = (len(sections), 1, 24) if kind == SYMTAB else (0, 0, 0)
        start = (section_name_at[name], kind, 6 if name == ".text" else 0, 0, 64 + len(body), len(data))
        table += struct.pack("<IIQQQQIIQQ", *start, link, info, 4, entry_size)
        body += data + bytes(-len(data) % 8)
    flags = 0x930000 if all(kernel.core == "aiv" for kernel in kernels) else 0x940000
    flags = 0x8A0000 if kernels[0].for_310p else flags
    header = struct.pack("<16sHHIQQQI", b"\x7fELF\2\1\1", 2, 0x1029, 1, 0, 0, 64 + len(body), flags)
    return header + struct.pack("<6H", 64, 56, 0, 64, len(sections) + 1, len(sections) - 1) + body + table
