"""The structs that the CANN toolkit declares for tiling data, such as TCubeTiling.

Users' headers reach them through many other headers of the toolkit, or through none. So we do not follow includes
there: the one file that declares them all is read when a type is declared nowhere else.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from interpose.caching import cached_property
from interpose.datatypes.headers.preprocessor import Preprocessor
from interpose.datatypes.headers.scopes import Record, Scope

_HOME = "ASCEND_HOME_PATH"
_HEADER = "kernel_tiling/kernel_tiling.h"
# Each lies in the toolkit's folder or one level down, in compiler/ or ARCH-linux/.
_FOLDERS = ("include", "ascendc/include/highlevel_api", "tikcpp/tikcfw")
_NAMESPACES = re.compile(r"^(::)?(AscendC::)?(tiling::|optiling::)?")
_LIKELY_NAME = re.compile(r"Tiling|Mc2")


class Sdk:
    def __init__(self) -> None:
        self._home = os.environ.get(_HOME)

    @cached_property
    def _path(self) -> Path | None:
        patterns = [f"{level}{folder}/{_HEADER}" for folder in _FOLDERS for level in ("", "*/")]
        found = (path for pattern in patterns for path in sorted(Path(self._home or "").glob(pattern)))
        return next(filter(os.path.isfile, found), None) if self._home else None

    @cached_property
    def _records(self) -> dict[str, Record]:
        scope = Scope(None, "")
        if self._path:
            scope.read(Preprocessor().file(self._path))
        return {entity.name: entity for _, entity in scope.everything() if isinstance(entity, Record)}

    def record(self, name: str) -> Record | None:
        return self._records.get(_NAMESPACES.sub("", name))

    def advice(self, name: str, missing_includes: Sequence[str]) -> str:
        """The end of a message about an unknown name, if the toolkit may declare it."""
        if not _LIKELY_NAME.search(name) and _HEADER not in missing_includes:
            return ""
        if self._path:
            return f". It is not in CANN's {self._path} either"
        fix = f"it is not under {_HOME} ({self._home})" if self._home else f"set {_HOME} to the toolkit's folder"
        return f". CANN's own structs are in {_HEADER}: {fix}, or copy that folder next to your header"
