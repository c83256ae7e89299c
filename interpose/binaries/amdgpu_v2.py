"""The YAML metadata of version 2 code objects, put into the shape that later versions have.

LLVM writes one key to a line, with fixed indentation, so no YAML library is needed.
"""

import re
from typing import Any

from interpose.binaries.span import align, text

_LINE = r"(?m)^( *)(- +)?(\w+): *(.*?)\r?$"
_ARGUMENT_TEXTS = {"Name": ".name", "TypeName": ".type_name", "ValueType": ".value_type"}
_KERNEL_NUMBERS = {
    "KernargSegmentSize": ".kernarg_segment_size",
    "GroupSegmentFixedSize": ".group_segment_fixed_size",
    "PrivateSegmentFixedSize": ".private_segment_fixed_size",
    "WavefrontSize": ".wavefront_size",
    "NumSGPRs": ".sgpr_count",
    "NumVGPRs": ".vgpr_count",
    "MaxFlatWorkGroupSize": ".max_flat_workgroup_size",
}


def kernel_records(note: bytes) -> list[dict[str, Any]]:
    kernels: list[tuple[dict[str, str], list[dict[str, str]]]] = []
    kernel_indent = argument_indent = None
    for indent, dash, key, value in re.findall(_LINE, text(note)):
        if dash and kernel_indent in (None, indent):
            kernel_indent = indent
            kernels.append(({}, []))
        elif dash:
            argument_indent = indent
            kernels[-1][1].append({})
        if kernels:
            fields, arguments = kernels[-1]
            if not dash and len(indent) <= len(argument_indent or ""):
                argument_indent = None
            owner = arguments[-1] if arguments and argument_indent else fields
            owner[key] = value.strip("'\" ")
    return [_kernel(fields, arguments) for fields, arguments in kernels]


def _kernel(fields: dict[str, str], arguments: list[dict[str, str]]) -> dict[str, Any]:
    records = []
    end = 0
    for argument in arguments:
        offset = align(end, max(1, int(argument["Align"])))
        end = offset + int(argument["Size"])
        kind = re.sub(r"(?<=.)([A-Z])", r"_\1", argument["ValueKind"]).lower()
        names = {new: argument[old] for old, new in _ARGUMENT_TEXTS.items() if old in argument}
        records.append({".offset": offset, ".size": end - offset, ".value_kind": kind, **names})
    numbers = {new: int(fields[old]) for old, new in _KERNEL_NUMBERS.items() if old in fields}
    return {".name": fields["Name"], ".args": records, **numbers}
