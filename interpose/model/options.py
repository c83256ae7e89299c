"""A hook's own options, and the readers of their values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interpose.errors import InputError
from interpose.expressions import Expression
from interpose.model.selectors import parse_integer

_SIZE = re.compile(r"([0-9]{1,20})(?:\.([0-9]{1,9}))? *(?:([kmgt])i?)?b?")


class Options(dict[str, Any]):
    """What a hook's `setup` receives: the `options` table of its entry in the configuration."""

    def __init__(self, values: Mapping[str, Any], folder: Path) -> None:
        super().__init__(values)
        self._folder = folder

    def path(self, key: str) -> Path | None:
        """An option that names an existing file, relative to the configuration file."""
        if key not in self:
            return None
        path = self._folder / Path(str(self[key])).expanduser()
        if not path.is_file():
            raise InputError(f"option {key}: there is no file {path}")
        return path

    def switch(self, key: str, *, default: bool) -> bool:
        """An option that is true or false."""
        value = self.get(key, default)
        if not isinstance(value, bool):
            raise InputError(f"option {key} is true or false, not {value!r}")
        return value

    def integer(self, key: str) -> int | None:
        """An option that is a whole number of at least 0."""
        return parse_integer(self[key]) if key in self else None

    def size(self, key: str) -> int | None:
        """An option that is a number of bytes, such as 4096 or "64M"."""
        return parse_size(self[key]) if key in self else None

    def expression(self, key: str, *, default: int | str) -> Expression:
        """An option for `launch.evaluate`. A mistake in it is found now, and not at the first launch."""
        return Expression(self.get(key, default))

    def allow(self, *keys: str) -> None:
        """Refuse any other option, so that a misspelt one does not go unnoticed."""
        for key in self.keys() - keys:
            raise InputError(f"unknown option {key!r}: this hook takes {', '.join(keys) or 'none'}")


def parse_size(value: object) -> int:
    """Bytes from 4096, "2G", "2 GiB" or "1.5gb". Every unit is a power of 1024."""
    match = _SIZE.fullmatch(str(value).strip().lower().replace("_", "")) if isinstance(value, str | int) else None
    if not match or (match[2] and not match[3]):
        raise InputError(f'expected a size such as 4096, "64M" or "1.5 GiB", not {value!r}')
    decimals = match[2] or ""
    size: int = (int(match[1] + decimals) << 10 * " kmgt".index(match[3] or " ")) // 10 ** len(decimals)
    if size >> 63:
        raise InputError(f"the size {value!r} does not fit in 63 bits")
    return size
