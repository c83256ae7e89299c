"""Kernel names: C++ demangling, parameter types, and the suffixes of Ascend symbols."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import islice

_MIX_SUFFIXES = ("_mix_aic", "_mix_aiv")
_MAX_DEMANGLED_LENGTH = 1 << 16

# libstdc++ before 13 misreads the 16-bit floats. Decimal types, which no GPU has, stand in for them.
_SHORT_FLOATS = {"DF16_": ("Df", "decimal32", "_Float16"), "DF16b": ("Dd", "decimal64", "__bf16")}
_BACK_REFERENCE = r"S([0-9A-Z]{1,2})_"
# Since release 18, clang writes Tn and a type before a template argument whose type depends on an earlier one.
_TYPED_ARGUMENT = re.compile(r"(?:Tp)?Tn")
_LITERAL = r"L(?:(?:[a-z]|Dn|P[a-z]|S[0-9A-Z]{0,2}_)n?\d*|N?\d\w{1,200}?\d)E"
_VALUE = re.compile(rf"(?=({_LITERAL}|J(?:L[a-z]n?\d+E)*E))")
_MOST_TRIES = 64


def without_mix_suffix(symbol: str) -> str:
    return symbol[: -len(_MIX_SUFFIXES[0])] if symbol.endswith(_MIX_SUFFIXES) else symbol


def split_tiling_key(symbol: str) -> tuple[str, int | None]:
    keyed = re.fullmatch(r"(.+)_([0-9]{1,20})", symbol)
    return (keyed[1], int(keyed[2])) if keyed else (symbol, None)


@lru_cache(maxsize=4096)
def kernel_name(runtime: str, symbol: str) -> str:
    """The symbol without what CANN's compiler appends to it."""
    return split_tiling_key(without_mix_suffix(symbol))[0] if runtime == "cann" else symbol


def demangle(symbol: str) -> str:
    """The C++ spelling of a symbol, or the symbol itself if it has none."""
    if not (symbol.startswith("_Z") and symbol.isascii() and symbol.isprintable()) or _explodes(symbol):
        return symbol
    return _demangle_typed_arguments(symbol) or symbol


def parameter_types(symbol: str) -> list[str] | None:
    """The types in a mangled function's parameter list."""
    signature = re.sub(r"( \[clone [^\]]*\])+$", "", demangle(symbol))
    if signature == symbol or not signature.endswith(")"):
        return None
    # Backwards, because a name and its template arguments can hold parentheses too.
    types: list[str] = []
    end = len(signature) - 1
    parentheses = angles = 0
    for mark in reversed(list(re.finditer(r"[(){}<>,]", signature))):
        char = mark[0]
        parentheses += (char in ")}") - (char in "({")
        if parentheses == 1:  # deeper down, < and > can be operators
            angles += (char == ">") - (char == "<")
        if parentheses == 0 or (char == "," and parentheses == 1 and angles == 0):
            types.append(signature[mark.end() : end].strip())
            end = mark.start()
        if parentheses == 0:
            return [name for name in reversed(types) if name]
    return None


def _demangle_typed_arguments(symbol: str) -> str | None:
    """libstdc++ lacks Tn. Later parts refer back into the type, so it goes where it is read but not shown."""
    direct = _demangle_short_floats(symbol)
    if direct or "Tn" not in symbol:
        return direct
    for mark in reversed(list(_TYPED_ARGUMENT.finditer(symbol))[:_MOST_TRIES]):
        values = islice(_VALUE.finditer(symbol, mark.end()), _MOST_TRIES)
        if value := next((each for each in values if _is_a_type(symbol[mark.end() : each.start()])), None):
            values_only = value[1][1:-1] if value[1].startswith("J") else value[1]
            hidden = (
                f"Xcl7__typedsP{symbol[mark.end() : value.start()]}E{values_only}EE"  # __typed(sizeof...(T), value)
            )
            symbol = symbol[: mark.start()] + hidden + symbol[value.end(1) :]
    result = _demangle_short_floats(symbol)
    return result and re.sub(r"__typed\(\d+(?:, )?((?:[^()]|\([^()]*\))*)\)", r"\1", result).replace(", >", ">")


def _is_a_type(text: str) -> bool:
    return _demangle_short_floats(f"_Z1fI1AXsPP{_without_references_after(text, -1)}EEEvv") is not None


def _demangle_short_floats(symbol: str) -> str | None:
    direct = _demangler()(symbol)
    if "DF16" not in symbol or "DF16" in (direct or ""):  # the second: only part of an identifier
        return direct
    for mangled, (stand_in, _, _) in _SHORT_FLOATS.items():
        symbol = symbol.replace(mangled, stand_in)
    result = _demangler()(symbol)
    for _, stand_in_name, name in _SHORT_FLOATS.values():
        result = result and re.sub(rf"\b{stand_in_name}\b", name, result)
    return result


def _explodes(symbol: str) -> bool:
    """Whether back-references multiply the name past the limit. The demangler cannot be stopped once it runs."""
    uses = Counter(int(index, 36) for index in re.findall(_BACK_REFERENCE, symbol))
    if len(symbol) * math.prod(count + 1 for count in uses.values()) < _MAX_DEMANGLED_LENGTH * 16:
        return False
    # Let the references in one at a time, so that each try is at most a few hundred times the last.
    tries = (_demangle_typed_arguments(_without_references_after(symbol, last)) for last in sorted(uses))
    return any(name is None or len(name) > _MAX_DEMANGLED_LENGTH for name in tries)


def _without_references_after(symbol: str, last: int) -> str:
    return re.sub(_BACK_REFERENCE, lambda use: use[0] if int(use[1], 36) <= last else f"S{'0' * len(use[1])}_", symbol)


@cache
def _demangler() -> Callable[[str], str | None]:
    import ctypes

    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda symbol: None
    cxa_demangle, free = library["__cxa_demangle"], library["free"]
    cxa_demangle.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    cxa_demangle.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]
    free.restype = None

    def call(symbol: str) -> str | None:
        address = cxa_demangle(symbol.encode(), None, None, None)
        if not address:
            return None
        result = ctypes.string_at(address).decode(errors="backslashreplace")
        free(address)
        return result

    return call
