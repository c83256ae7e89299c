"""Where Ascend operator packages keep the .json that describes a kernel file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from interpose.binaries.ascend import AscendImage
from interpose.binaries.code import Image
from interpose.binaries.names import split_tiling_key
from interpose.binaries.span import Span, text
from interpose.binaries.targets import ascend_family

_PACKAGE_VARIABLES = ("ASCEND_CUSTOM_OPP_PATH", "ASCEND_OPP_PATH")
_KERNEL_FOLDERS = [f"{vendor}op_impl/ai_core/tbe/kernel/*" for vendor in ("", "vendors/*/", "built-in/")]
_LONGEST_EMBEDDED = 1 << 20


def description_beside(path: Path) -> Span | None:
    """Read at once: an application may delete its kernel files as soon as they are loaded."""
    beside = path.parent / f"{path.stem}.json"
    if not os.path.isfile(beside):
        return None
    return Span.of_bytes(beside.read_bytes(), beside)


def description_after(code: Span, following: Span) -> Span | None:
    """An operator library that embeds a kernel file embeds its description right behind it."""
    if following.head(1) != b"{":
        return None
    import json

    document = text(following.head(_LONGEST_EMBEDDED))
    try:
        description = document[: json.JSONDecoder().raw_decode(document)[1]].encode()
    except (ValueError, RecursionError):
        return None
    return Span.of_bytes(description, code.path) if _sha256(code.whole()) in description else None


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
