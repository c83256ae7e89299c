"""Reads native/calls.def. `python -m tests.integration.hip.call_table` writes docs/coverage.md from it."""

import re
import textwrap
from typing import NamedTuple

from tests.bed.cache import REPOSITORY

PAGE = REPOSITORY / "docs/coverage.md"

_INTRODUCTION = """\
# Coverage

These are the calls that the shim intercepts. All others reach the runtime untouched. A call that the installed runtime
lacks stays absent, and one that passes through several of these counts once. The page is written from
`native/calls.def` by `python -m tests.integration.hip.call_table`.
"""

_NOTES = {
    "HIP": """\
- `<<<>>>` and `hipLaunchKernelGGL` end in `hipLaunchKernel`. Functions found by `dlsym`, `hipGetProcAddress` or
  `hipGetDriverEntryPoint` are intercepted too.
- A graph's kernels pass through no launch call when it runs. They are recorded as they are captured or added, and each
  graph launch lists them.
- Arrays, textures and graphics resources are not followed, so dumps do not hold their contents. Nor are
  `__managed__` variables: the runtime is asked about a pointer argument that leads to one.
""",
    "CANN": """\
- The `aclrtlaunch_*` stubs that Ascend C generates are not intercepted themselves: they are seen through the calls that
  they make. So are `aclnn*` operators.
- The launches that are only counted and named go to the AI CPU or are fused. Their arguments are not decoded, and hooks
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
