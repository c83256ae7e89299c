"""Rewrites a Triton kernel's LLVM IR for the CPU. Accesses and AMD's intrinsics become calls of the C files here.

What those files do not model becomes a call that names it and aborts.
"""

import re
from pathlib import Path

from tests.standins.hsa import twins

MODELLED = {
    name for source in Path(__file__).parent.glob("*.c") for name in re.findall(r"INTRINSIC\((\w+)", source.read_text())
}
HINTS = re.compile(r"llvm\.(lifetime\.|experimental\.noalias|amdgcn\.(sched\.|iglp\.|s\.(setprio|waitcnt|nop|sleep)))")
BUFFER_ACCESS = re.compile(r"llvm\.amdgcn\.raw\.ptr\.buffer\.(?:atomic\.)?(\w+)(?:\.\w+)")
BUFFER_ATOMICS = {name: name for name in ("add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fmin", "fmax")}
BUFFER_ATOMICS |= {"swap": "xchg", "smin": "min", "smax": "max"}

TYPE = r"<\d+ x [^>]+>|\{[^}]*\}|\b(?:ptr(?: addrspace\(\d\))?|(?:void|half|bfloat|float|double|i\d+)\b)"
ASSIGNMENT = rf"  (%{twins.NAME} = )?"
CALL = re.compile(rf'{ASSIGNMENT}(?:\w*tail )?call (.*?) (?:@(llvm\.[\w.]+)|asm [a-z ]*("[^"]*"), "[^"]*")\((.*)\)')
ACCESS = re.compile(rf"{ASSIGNMENT}(load|store|atomicrmw|cmpxchg) (.*)")
POINTER = re.compile(r"ptr (?:addrspace\((\d)\) )?.*?(?=( (unordered|monotonic|acquire|release|seq_cst))?$)")
VALUE = "[128 x i8]"  # union value

# Metadata and attributes speak of the GPU, and some promise that a call touches no memory.
NOISE = [
    r"^(;|!|target |attributes #|\$|@llvm\.|declare .*@llvm\.amdgcn\.|@global_smem = | +#dbg_).*$",
    r",? ![\w.]+ !\d+| #\d+| inreg\b| syncscope\(.*?\)|,? comdat(\(.*?\))?",
]
# The LDS lies at an address whose low half is 0, since the GPU's pointers to it have 32 bits.
HOST_FORMS = [
    (r"@global_smem\b", f"inttoptr (i64 {1 << 32} to ptr)"),
    (r"ptr addrspace\(8\)", "<2 x i64>"),
    (r",? addrspace\(\d\)", ""),
    (r"\baddrspacecast\b", "bitcast"),
    (r"amdgpu_kernel ", ""),
]
DECLARATIONS = """
declare ptr @locate_global(ptr, i32, i32)
declare ptr @locate_lds(ptr, i32, i32)
declare ptr @locate_in_buffer(i64, i64, i32, i32, i32, i32)
declare void @run_workgroup(ptr, ptr, ptr, i64)
declare void @unsupported(ptr)
@_end = external hidden global i8
@library.end = constant ptr @_end
"""


def rewrite(device_ir, wave_size):
    text = re.sub("|".join(NOISE), "", device_ir, flags=re.MULTILINE)
    name, parameters, _ = twins.KERNEL.search(text).groups()
    functions = {}
    if wave_size == 64:
        lines = [_line(line, site, functions) for site, line in enumerate(text.splitlines())]
    else:
        lines = [f"define void @{name}({parameters}) {{\n{_abort(f'waves of {wave_size} lanes', functions)}\n}}"]
    text = "\n".join([*lines, *functions.values(), _entry(name, parameters), DECLARATIONS])
    for pattern, replacement in HOST_FORMS:
        text = re.sub(pattern, replacement, text)
    return text


def _type(operand):
    return re.search(TYPE, operand)[0]


def _size(kind, integer="i32"):
    return f"{integer} ptrtoint (ptr getelementptr ({'{}' if kind == 'void' else kind}, ptr null, i32 1) to {integer})"


def _line(line, site, functions):
    if access := ACCESS.match(line):
        return _access(*access.groups(""), site) or line
    if call := CALL.match(line):
        return _call(*call.groups(""), site, functions) or line
    return line


def _access(assignment, instruction, operands, site):
    operands = twins._split(operands)
    data, address = (0, 1) if instruction in ("load", "store") else (1, 0)
    pointer = POINTER.search(operands[address])
    if pointer[1] in ("4", "5"):  # constants, arguments and the stack are the host's own memory
        return None
    locate, size = "locate_lds" if pointer[1] == "3" else "locate_global", _size(_type(operands[data]))
    operands[address] = operands[address].replace(pointer[0], f"ptr %located.{site}")
    if instruction in ("load", "store") and not operands[0].startswith("atomic"):
        operands[2:] = ["align 1"]  # a GPU allows a vector at any address
    return (
        f"  %located.{site} = call ptr @{locate}({pointer[0]}, {size}, i32 {site})\n"
        f"  {assignment}{instruction} {', '.join(operands)}"
    )


def _call(assignment, result, intrinsic, assembly, operands, site, functions):
    """A call of a function that stands for the intrinsic. `functions` collects the definitions, by name."""
    if HINTS.match(intrinsic):
        return f"  ; {intrinsic}"
    operands = twins._split(operands)
    if intrinsic and not intrinsic.startswith("llvm.amdgcn.") and not any("ptr" in _type(each) for each in operands):
        return None
    result, kinds = re.findall(TYPE, result)[-1], [_type(operand) for operand in operands]
    name = f"@twin.{intrinsic or site}"
    if name not in functions:
        body = _buffer_access(intrinsic, result, kinds) or _modelled(intrinsic, result, kinds, functions)
        body = body or _abort(intrinsic or f"the assembly {assembly[1:-1]}", functions)
        parameters = "".join(f"{kind} %p{index}, " for index, kind in enumerate(kinds))
        functions[name] = f"define internal {result} {name}({parameters}i32 %site) noinline {{\n{body}\n}}"
    # A buffer resource is no pointer here, so it cannot keep a pointer's attributes.
    operands = [re.sub(r"^(ptr addrspace\(8\)) .* ", r"\1 ", operand) for operand in operands]
    return f"  {assignment}call {result} {name}({', '.join([*operands, f'i32 {site}'])})"


def _buffer_access(intrinsic, result, kinds):
    if not (access := BUFFER_ACCESS.fullmatch(intrinsic)):
        return None
    kind = kinds[0] if result == "void" else result
    if access[1] == "load":
        action = f"%value = load {kind}, ptr %at, align 1"
    elif access[1] == "store":
        action = f"store {kind} %p0, ptr %at, align 1"
    elif access[1] == "cmpswap":
        action = f"%pair = cmpxchg ptr %at, {kind} %p1, {kind} %p0 seq_cst seq_cst\n"
        action += f"  %value = extractvalue {{{kind}, i1}} %pair, 0"
    elif access[1] in BUFFER_ATOMICS:
        action = f"%value = atomicrmw {BUFFER_ATOMICS[access[1]]} ptr %at, {kind} %p0 seq_cst"
    else:
        return None
    resource = kinds.index("ptr addrspace(8)")
    offsets = f"i32 %p{resource + 1}, i32 %p{resource + 2}"
    return f"""\
  %base = extractelement <2 x i64> %p{resource}, i32 0
  %size = extractelement <2 x i64> %p{resource}, i32 1
  %at = call ptr @locate_in_buffer(i64 %base, i64 %size, {offsets}, {_size(kind)}, i32 %site)
  {action}
  ret {"void" if result == "void" else f"{kind} %value"}"""


def _modelled(intrinsic, result, kinds, functions):
    typed = intrinsic.removeprefix("llvm.amdgcn.").replace(".", "_")
    untyped = re.sub(r"(_(v\d+)?(i|f|bf|p)\d+)+$", "", typed)
    if not (name := next((name for name in (typed, untyped) if name in MODELLED), None)):
        return None
    functions[name] = f"declare void @amdgcn_{name}(ptr, ptr, i32, i32)"
    lines = [f"%result = alloca {VALUE}, align 128", f"%operands = alloca {VALUE}, i32 {len(kinds)}, align 128"]
    for index, kind in enumerate(kinds):
        lines += [f"%at{index} = getelementptr {VALUE}, ptr %operands, i32 {index}"]
        lines += [f"store {kind} %p{index}, ptr %at{index}"]
    lines += [f"call void @amdgcn_{name}(ptr %result, ptr %operands, {_size(result)}, i32 %site)"]
    lines += ["ret void"] if result == "void" else [f"%value = load {result}, ptr %result", f"ret {result} %value"]
    return "\n".join(f"  {line}" for line in lines)


def _abort(what, functions):
    name, text = f"@message.{len(functions)}", what.encode() + b"\0"
    functions[name] = f"{name} = private constant [{len(text)} x i8] [{', '.join(f'i8 {byte}' for byte in text)}]"
    return f"  call void @unsupported(ptr {name})\n  unreachable"


def _entry(name, parameters):
    """What the HSA stand-in calls for each workgroup, and the function that each work-item starts in."""
    kinds = [_type(parameter) for parameter in twins._split(parameters)]
    layout = f"{{{', '.join(kinds)}}}"
    loads = "".join(
        f"  %at{index} = getelementptr {layout}, ptr %kernarg, i32 0, i32 {index}\n"
        f"  %p{index} = load {kind}, ptr %at{index}\n"
        for index, kind in enumerate(kinds)
    )
    return f"""
define internal void @work.item(ptr %kernarg) {{
{loads}  call void @{name}({", ".join(f"{kind} %p{index}" for index, kind in enumerate(kinds))}) noinline
  ret void
}}
@{name}.runs_groups = constant i8 1
define void @{name}.entry(ptr %packet, ptr %id) {{
  call void @run_workgroup(ptr %packet, ptr %id, ptr @work.item, {_size(layout, "i64")})
  ret void
}}"""
