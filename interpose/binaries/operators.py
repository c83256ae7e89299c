"""Where Ascend operator packages keep the .json that describes a kernel file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from interpose.binaries.ascend import AscendImage
from interpose.binaries.code import Image
from interpose.binaries.names import split_tiling_key
from interpose.binaries.span import MAX_METADATA_SIZE, Span
from interpose.binaries.targets import ascend_family
from interpose.caching import cached_property

_PACKAGE_VARIABLES = ("ASCEND_CUSTOM_OPP_PATH", "ASCEND_OPP_PATH")
_KERNEL_FOLDERS = [f"{vendor}op_impl/ai_core/tbe/kernel/*" for vendor in ("", "vendors/*/", "built-in/")]
_FIRST_KEY = b'"binFileName"'
_LONGEST_EMBEDDED = 1 << 20
_MOST_EMBEDDED = 1 << 14


def description_beside(path: Path) -> Span | None:
    """Read at once: an application may delete its kernel files as soon as they are loaded."""
    beside = path.parent / f"{path.stem}.json"
    if not os.path.isfile(beside):
        return None
    file = Span.of_file(beside)
    file.limit(0, "the size of a kernel's description", file.size, MAX_METADATA_SIZE)
    return Span.of_bytes(file.whole(), beside)


class EmbeddedDescriptions:
    """An operator library embeds the descriptions along with the kernel files, in no order."""

    def __init__(self, section: Span) -> None:
        self._section = section

    def of(self, code: Span) -> Span | None:
        return self._by_sha256.get(_sha256(code.whole()).decode()) if self._by_sha256 else None

    @cached_property
    def _by_sha256(self) -> dict[str, Span]:
        import json

        found = {}
        for key_at in islice(self._section.find(_FIRST_KEY), _MOST_EMBEDDED):
            before = self._section.rest(max(0, key_at - 16)).head(min(key_at, 16))
            start = key_at - len(before) + max(0, before.rfind(b"{"))
            with suppress(ValueError, RecursionError, KeyError, TypeError):  # the word was in some other text
                # Latin-1 keeps one character for each byte, so that the length is in bytes.
                following = self._section.rest(start).head(_LONGEST_EMBEDDED).decode("latin-1")
                document, length = json.JSONDecoder().raw_decode(following)
                found[document["sha256"]] = self._section.part(start, length, "a kernel's description")
        return found


def find_description(image: Image, folders: Iterable[str | os.PathLike[str]] | None = None) -> Image:
    """The image with its tensors' names and dtypes, if an operator package describes these very bytes; else itself.

    The folders are package roots, by default those in ASCEND_CUSTOM_OPP_PATH and ASCEND_OPP_PATH.
    """
    if not isinstance(image, AscendImage) or not image.symbols:
        return image
    if folders is None:
        folders = [folder for name in _PACKAGE_VARIABLES for folder in os.environ.get(name, "").split(":") if folder]
    for folder in folders:
        for path in _candidates(Path(folder), image):
            description = description_beside(path)
            if description and _sha256(image.data) in description.whole():
                return image.described_by(description)
    return image


def _candidates(package: Path, image: Image) -> Iterator[Path]:
    """The kernel AddLayerNorm_<hash>_<key> is in <soc>/[<group>/]add_layer_norm/AddLayerNorm_<hash>.o."""
    name, _ = split_tiling_key(image.symbols[0])
    if not (name.isascii() and name.isidentifier()):  # it comes from the binary, and goes into a path
        return
    operator = name.partition("_")[0].lower()
    for soc in (soc for pattern in _KERNEL_FOLDERS for soc in package.glob(pattern)):
        if ascend_family(soc.name) == ascend_family(image.target):
            for folder in (*soc.glob("*"), *soc.glob("ops_*/*")):
                if folder.name.replace("_", "") == operator:
                    yield folder / f"{name}.o"


def _sha256(data: bytes) -> bytes:
    import hashlib

    return hashlib.sha256(data).hexdigest().encode()
