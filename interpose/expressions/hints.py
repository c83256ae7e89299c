"""What a user may have meant by a name that an expression cannot find."""

import re
from collections.abc import Mapping
from typing import Any

from interpose.errors import Error
from interpose.suggestions import nearest, suggestion

_GROUPS = ("args", "tiling")


def hint_for(key: str, path: str, owner: Mapping[Any, Any]) -> str:
    """Ready to append to a message. `path` is the whole name, and `owner` is what lacks its last part."""
    is_bare, is_argument = path == key, path == f"args.{key}"
    if (is_bare or is_argument) and (position := re.fullmatch(r"arg(\d+)", key)):
        return f"; did you mean 'args[{position[1]}]'?"
    members = {group: _members(owner, group) for group in _GROUPS} if is_bare else {}
    spellings: dict[str, list[str]] = {name: [name] for name in _names(owner)}
    for group, names in members.items():
        for name in names:
            spellings.setdefault(name, []).append(f"{group}.{name}")
    if found := nearest(key, spellings):
        return f"; did you mean {' or '.join(map(repr, spellings[found]))}?"
    hint = suggestion(key, _names(owner))
    if (is_argument and not spellings) or (is_bare and "args" in owner and not members["args"]):
        hint += f"; args.{key} needs a signature in [[kernel]]"
    return hint


def _names(owner: object) -> list[str]:
    return [name for name in owner if isinstance(name, str)] if isinstance(owner, Mapping) else []


def _members(scope: Mapping[Any, Any], group: str) -> list[str]:
    try:
        return _names(scope.get(group))
    except Error:  # tiling data on the device cannot always be read
        return []
