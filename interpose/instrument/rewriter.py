"""Instruments a module: decides which functions can take the log, and adds the functions that check."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from interpose.errors import InputError
from interpose.instrument.contents import Contents
from interpose.instrument.function_rewriter import FunctionRewriter
from interpose.instrument.module import Function, Module, at_line
from interpose.instrument.syntax import NAME, unescaped, words
from interpose.templates import template

# Promises that the checks would break: they write the log, and ask which thread they are in.
_NO_LONGER_TRUE = re.compile(
    r"memory\(.*|argmemonly|inaccessiblemem\w*|readnone|readonly|writeonly|speculatable"
    r'|"amdgpu-no-(workitem|workgroup|cluster)-id-[xyz]"'
)
_THREAD_IDS = [f"@llvm.amdgcn.{unit}.id.{axis}" for unit in ("workgroup", "workitem") for axis in "xyz"]
_DEFINITION = re.compile(r"^define .*?(@[\w.]+\().*?^}$", re.MULTILINE | re.DOTALL)
_MENTION = re.compile(rf'@{NAME}|"[^"]*"')


class Instrumented(NamedTuple):
    ir: str
    contents: Contents
    target: str | None  # such as gfx90a:xnack-, if the IR names one


def instrument(ir: str, code_hash: str | None = None) -> Instrumented:
    module = Module(ir)
    kernels = [function for function in module.functions.values() if function.is_kernel]
    if not kernels:
        raise InputError("it has no kernel for an AMD GPU; a template needs to be instantiated in this file")
    if "%interpose.site = type" in ir:
        raise InputError("it is instrumented already")
    callees = {name: _callees(function) for name, function in module.functions.items()}
    fixed = _reachable(_with_fixed_signature(module, ir, callees), callees)
    rewritten = {name: each for name, each in module.functions.items() if each.is_kernel or name not in fixed}

    contents = Contents(max(len(kernel.head.values) for kernel in kernels), code_hash)
    unchecked = {}
    for name, function in rewritten.items():
        rewriter = FunctionRewriter(module, function, rewritten, contents)
        rewriter.rewrite()
        unchecked[name] = rewriter.unchecked
    for kernel in kernels:
        reached = _reachable([kernel.head.name], callees)
        left = [each for name in unchecked if name in reached for each in unchecked[name]]
        contents.unchecked[unescaped(kernel.head.name[1:])] = left

    module.parts = [_without_broken_promises(part) if isinstance(part, str) else part for part in module.parts]
    first = next(position for position, part in enumerate(module.parts) if isinstance(part, Function))
    module.parts[first:first] = [contents.as_assembly(), _checks(module, kernels[0], ir)]
    return Instrumented(str(module), contents, _target(module, kernels[0]))


def _callees(function: Function) -> list[str]:
    names = []
    for instruction in function.body:
        with at_line(instruction.line):
            names += [instruction.call.name] if instruction.call else []
    return names


def _with_fixed_signature(module: Module, ir: str, callees: dict[str, list[str]]) -> Iterable[str]:
    """A function whose address is taken can be called from where we cannot add arguments."""
    mentions = Counter(_MENTION.findall(ir))
    mentions.subtract(name for names in callees.values() for name in names)
    for name, function in module.functions.items():
        if not function.is_kernel and (mentions[name] > 1 or any(each.value == "..." for each in function.head.values)):
            yield name


def _reachable(starts: Iterable[str], callees: dict[str, list[str]]) -> set[str]:
    reached, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += callees.get(name, [])
    return reached


def _without_broken_promises(line: str) -> str:
    if not (group := re.fullmatch(r"(attributes #\d+ = )\{(.*)\}", line)):
        return line
    kept = [word for word in words(group[2]) if not _NO_LONGER_TRUE.fullmatch(word)]
    return f"{group[1]}{{ {' '.join(kept or ['nounwind'])} }}"


def _checks(module: Module, kernel: Function, ir: str) -> str:
    """They need the kernels' features, of which the size of a wave is one."""
    given = {key: module.attribute(kernel, key) for key in ("target-cpu", "target-features")}
    attributes = " ".join(f'"{key}"="{value}"' for key, value in given.items() if value)
    declarations = [f"declare i32 {name}()" for name in _THREAD_IDS if f"{name}(" not in ir]
    checks, callers = template(__file__, "checks.ll").substitute(target=attributes), str(module)
    # LLVM 19 crashes on an internal function that nothing calls. In the template, a function follows those it calls.
    for definition in reversed(list(_DEFINITION.finditer(checks))):
        if definition[1] in callers:
            callers += definition[0]
        else:
            checks = checks.replace(definition[0], "")
    return "\n".join([checks, *declarations, ""])


def _target(module: Module, kernel: Function) -> str | None:
    processor, features = module.attribute(kernel, "target-cpu"), module.attribute(kernel, "target-features") or ""
    modes = [f"{name}{sign}" for name in ("sramecc", "xnack") for sign in "+-" if sign + name in features.split(",")]
    return processor and ":".join([processor, *modes])
