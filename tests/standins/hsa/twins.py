"""Builds CPU twins: the LLVM IR of a source's device code, rewritten to run on the host under twins.c.

A twin library is named after the contents of the code object it stands for, so it is found in whichever process and by
whichever route that code object is loaded.
"""

import re
import struct

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
NAME = r'(?:[-\w$.]+|"[^"]+")'
POINTER = rf"ptr (?:[%@]{NAME}|null|undef|poison|(?:getelementptr|bitcast|inttoptr)[a-z ]*\(.*\))"
ACCESS = re.compile(rf"^(  (?:%{NAME} = )?(?:load|store|atomicrmw|cmpxchg) )(.*)$", re.MULTILINE)
KERNEL = re.compile(rf"^define [^@\n]*amdgpu_kernel void @({NAME})\((.*)\)[^()\n]*\{{\n((?s:.*?))^\}}", re.MULTILINE)

HOST_FORMS = [
    (r"^(target |attributes #|@llvm\.(compiler\.)?used|\$).*$", ""),
    (r" #\d+|,? comdat(\(.*?\))?|amdgpu_kernel | syncscope\(.*?\)", ""),
    (r"^(@\S+) = external .*addrspace\(3\) global .*$", r"\1 = internal global [65536 x i8] undef, align 16"),
    (r",? addrspace\(\d+\)", ""),
    (r"\baddrspacecast\b", "bitcast"),
    (r"\bbyref\(", "byval("),
    (r"^.*@llvm\.lifetime\..*$|^declare .*@llvm\.mem(cpy|set)\..*$", ""),
    (r"^  .*call void @__atomic_work_item_fence\(.*$", "  fence seq_cst"),
    (r"@llvm\.(memcpy|memset)\.[\w.]+", r"@twin_\1"),
    (r"@llvm\.trap\b", "@twin_trap"),
    (r"@__ockl_(get_\w+)", r"@twin_\1"),
    (r"@llvm\.amdgcn\.s\.(barrier|sleep)\b", r"@twin_\1"),
    (r"@llvm\.amdgcn\.", "@unsupported.amdgcn."),
    (r"@__ocml_(?:native_)?(\w+)_f32", r"@\1f"),
    (r"@__ocml_(\w+)_f64", r"@\1"),
    (r" immarg\b", ""),
    (r"^declare (hidden|protected) ", "declare "),
]

PRELUDE = """
declare ptr @twin_translate(ptr)
declare void @twin_memcpy(ptr, ptr, i64, i1)
declare void @twin_memset(ptr, i8, i64, i1)
@_end = external hidden global i8
@library.end = constant ptr @_end
"""


def code_objects(binary):
    """The device code in an executable's or a bundle's bytes."""
    for match in re.finditer(BUNDLE_MAGIC + rb"[\x01-\x20]\0{7}", binary):
        position = match.end()
        for _ in range(binary[position - 8]):
            offset, size, id_length = struct.unpack_from("<3Q", binary, position)
            position += 24 + id_length
            if size:
                yield binary[match.start() + offset :][:size]


def library_name(code_object):
    """The FNV-1a hash that twins.c computes."""
    digest = 0xCBF29CE484222325
    for byte in code_object:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{digest:016x}.so"


def host_ir(device_ir):
    entries = [_entry(name, parameters, body) for name, parameters, body in KERNEL.findall(device_ir)]
    text = device_ir + "".join(entries)
    for pattern, replacement in HOST_FORMS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return ACCESS.sub(_translated, text) + PRELUDE


def _split(operands):
    """Split at the commas that are outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', operands):
        depth += (token in "([{<") - (token in ")]}>")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part]


def _translated(access):
    """A memory access that first asks the stand-in where its bytes are."""
    instruction, operands = access[1], _split(access[2])
    position = 1 if instruction.endswith(("load ", "store ")) else 0
    pointer = re.search(POINTER, operands[position])[0]
    located = f"%located.{access.start()}"
    operands[position] = operands[position].replace(pointer, f"ptr {located}")
    return f"  {located} = call ptr @twin_translate({pointer})\n{instruction}{', '.join(operands)}"


def _entry(name, parameters, body):
    """A function that calls the kernel with the arguments in a kernarg segment."""
    fields, steps, arguments = [], [], []
    for index, parameter in enumerate(_split(parameters)):
        if by_reference := re.search(r"byref\((.*)\) align (\d+)", parameter):
            kind, alignment = by_reference.groups()
            fields += [f"[0 x <{alignment} x i8>]", kind]
            load, argument = "", f"ptr byval({kind}) align {alignment} %at{index}"
        else:
            kind = re.match(rf"<.*>|\[.*\]|\{{.*\}}|%?{NAME}", parameter)[0]
            fields.append(kind)
            extension = "".join(re.findall(r" (?:zero|sign)ext\b", parameter))
            load, argument = f"  %value{index} = load {kind}, ptr %at{index}\n", f"{kind}{extension} %value{index}"
        layout = ", ".join(fields)
        steps.append(f"  %at{index} = getelementptr {{{layout}}}, ptr %kernarg, i32 0, i32 {len(fields) - 1}\n{load}")
        arguments.append(argument)
    bare = name.strip('"')
    marker = f'@"{bare}.has_barriers" = constant i8 1\n' if "s.barrier" in body else ""
    call = f"  call void @{name}({', '.join(arguments)})\n"
    return f'{marker}define void @"{bare}.entry"(ptr %kernarg) {{\n{"".join(steps)}{call}  ret void\n}}\n'
