"""Reads native/calls.def. `python -m tests.integration.hip.call_table` writes docs/coverage.md from it."""

import re
import textwrap
from typing import NamedTuple

from tests.bed.cache import REPOSITORY

PAGE = REPOSITORY / "docs/coverage.md"

_INTRODUCTION = """\
# Coverage

This page lists the runtime calls that the shim intercepts. All other calls reach the runtime unchanged. The shim also
replaces [six functions of the C library](limits.md#c-library-functions-that-the-shim-replaces).

If the installed runtime lacks one of these calls, a lookup by name still does not find it. If one intercepted call
makes another, only the outer call counts.

`python -m tests.integration.hip.call_table` generates this page from `native/calls.def`.
"""

_NOTES = {
    "HIP": """\
- `<<<>>>` and `hipLaunchKernelGGL` call `hipLaunchKernel`, so they are intercepted. Functions that a program finds with
  `dlsym`, `hipGetProcAddress` or `hipGetDriverEntryPoint` are intercepted too.
- When a graph runs, its kernels do not pass through a launch call. interpose records them when they are captured or
  added, and lists them at each launch of the graph.
- interpose does not track arrays, textures and graphics resources, so dumps do not hold their contents.
- It does not track `__managed__` variables either. If a pointer argument leads to one, it asks the runtime about it.
""",
    "CANN": """\
- The shim does not intercept `aclnn*` operators, or the `aclrtlaunch_*` stubs that Ascend C generates. It sees the
  runtime calls that they make, and the descriptions of an operator's tensors.
- AI CPU launches and fused launches are only counted and named. interpose does not decode their arguments, and hooks
  cannot change them.
""",
}


class Line(NamedTuple):
    runtime: str
    name: str
    handler: str
    form: str
    section: str


def lines():
    found, section = [], None
    for text in (REPOSITORY / "native/calls.def").read_text().splitlines():
        if heading := re.fullmatch(r"// (?:HIP|CANN): ([\w ]+)", text):
            section = heading[1]
        elif text.startswith("CALL("):
            found.append(Line(*text.removeprefix("CALL(").split(", ")[:4], section))
    return found


def _shown(name):
    mangled = re.match(r"_Z(?:N8hip_impl)?(\d+)(\w+)", name)
    return f"`{mangled[2][: int(mangled[1])]}` (C++)" if mangled else f"`{name}`"


def page():
    parts = [_INTRODUCTION]
    for runtime, notes in _NOTES.items():
        groups = {}
        for line in lines():
            if line.runtime == runtime:
                title = "launches that are only counted and named" if "ARGS_OPAQUE" in line.form else line.section
                groups.setdefault(title.capitalize(), []).append(_shown(line.name))
        parts.append(f"## {runtime}\n\n{notes}")
        parts += (textwrap.fill(f"**{title}:** {', '.join(names)}", 120) + "\n" for title, names in groups.items())
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
