"""Fills in the source files that we generate. Each lies in a folder `templates` beside the module that uses it."""

from pathlib import Path
from string import Template


def template(module_file: str, name: str) -> Template:
    return Template(Path(module_file).with_name("templates").joinpath(name).read_text())


def c_string(text: str | None) -> str:
    """A C string. Octal escapes have a fixed length, so no name can end the string or join the next character."""
    if text is None:
        return "nullptr"
    data = text.encode(errors="backslashreplace")
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data) + '"'
    )
