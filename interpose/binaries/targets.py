"""Target names, and which code each runtime takes for which device."""

import re

SPIRV_TARGET = "amdgcnspirv"
_NATIVE, _GENERIC, _COMPILED_AT_LOAD = range(3)

_GENERIC_MEMBERS = {
    "gfx9-generic": "900 902 904 906 909 90c",
    "gfx9-4-generic": "940 941 942 950",
    "gfx10-1-generic": "1010 1011 1012 1013",
    "gfx10-3-generic": "1030 1031 1032 1033 1034 1035 1036",
    "gfx11-generic": "1100 1101 1102 1103 1150 1151 1152 1153",
    "gfx12-generic": "1200 1201",
}
_GENERIC_OF = {f"gfx{member}": generic for generic, members in _GENERIC_MEMBERS.items() for member in members.split()}

# The low byte of e_flags, from 0x20 on.
_PROCESSORS = (
    "600 601 700 701 702 703 704 ? 801 802 803 810 900 902 904 906 "
    "908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a "
    "940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 ? 1201 950 "
    "? 9-generic 10-1-generic 10-3-generic 11-generic 1152 ? ? 1153 12-generic 1251 ? ? ? ? 9-4-generic"
)
_PROCESSOR_OF_FLAGS = {code: f"gfx{name}" for code, name in enumerate(_PROCESSORS.split(), 0x20) if name != "?"}

# Bits 16 to 23 of e_flags. The 910_93 series has the cores of the 910B, and takes the same code.
_ASCEND_FAMILY_OF_FLAGS = {
    0x86: "ascend910",
    0x8A: "ascend310p",
    0x93: "ascend910b",
    0x94: "ascend910b",
    0x99: "ascend950",
    0x9A: "ascend950",
}
_ASCEND_FAMILY_OF_PREFIX = {
    "ascend910_93": "ascend910b",
    "ascend910_95": "ascend950",
    "ascend910b": "ascend910b",
    "ascend910": "ascend910",
    "ascend950": "ascend950",
    "ascend310p": "ascend310p",
    "ascend310b": "ascend310b",
}
_UNKNOWN_ASCEND = "ascend-unknown"


def amdgpu_target(identifier: str) -> str | None:
    """The processor and features at the end of a bundle entry's id or a target id, whatever the triple's spelling."""
    # Processor names hold dashes and features end in one, so the id cannot be split from the right.
    found = re.search(r"(?:^|-)((?:gfx|amdgcnspirv).*)", identifier, re.DOTALL)
    if found:
        return found[1]
    return SPIRV_TARGET if "spirv64-amd-" in identifier else None


def amdgpu_target_of_flags(flags: int, abi_version: int) -> str:
    target = _PROCESSOR_OF_FLAGS.get(flags & 0xFF, f"gfx-unknown-{flags & 0xFF:#x}")
    if abi_version < 2:  # before code object version 4, a feature that the processor has is either on or off
        features = [("sramecc", 0x200, "gfx90[68a]"), ("xnack", 0x100, "gfx(801|810|9..|101.)")]
        return target + "".join(
            f":{name}{'+' if flags & bit else '-'}" for name, bit, has in features if re.fullmatch(has, target)
        )
    for feature, shift in (("sramecc", 10), ("xnack", 8)):
        target += {2: f":{feature}-", 3: f":{feature}+"}.get(flags >> shift & 3, "")
    return target


def ascend_target_of_flags(flags: int) -> str:
    return _ASCEND_FAMILY_OF_FLAGS.get(flags >> 16 & 0xFF, f"{_UNKNOWN_ASCEND}-{flags:#x}")


def ascend_family(soc: str) -> str | None:
    """The group of chips that run the same code: Ascend910B1 and ascend910_93 are both ascend910b."""
    soc = soc.lower()
    return next((family for prefix, family in _ASCEND_FAMILY_OF_PREFIX.items() if soc.startswith(prefix)), None)


def preference(runtime: str, code: str, device: str) -> int | None:
    """How gladly the runtime takes this code for this device, lowest first; None if not at all."""
    return _hip_preference(code, device) if runtime == "hip" else _cann_preference(code, device)


def _hip_preference(code: str, device: str) -> int | None:
    processor, *features = code.split(":")
    device_processor, *device_features = (amdgpu_target(device) or "").split(":")
    # A real device states every feature that it has. One that a user leaves out is left open.
    if any(mine[:-1] == theirs[:-1] and mine != theirs for mine in features for theirs in device_features):
        return None
    if processor == device_processor:
        return _NATIVE
    if processor == _GENERIC_OF.get(device_processor):
        return _GENERIC
    return _COMPILED_AT_LOAD if processor == SPIRV_TARGET and device_processor else None


def _cann_preference(code: str, device: str) -> int | None:
    device = device.lower().replace("-", "_")
    if code.startswith(_UNKNOWN_ASCEND):  # the runtime itself checks nothing, so neither can we
        return _GENERIC if amdgpu_target(device) is None else None
    return _NATIVE if (ascend_family(code) or code.lower()) == (ascend_family(device) or device) else None
