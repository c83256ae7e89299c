"""Runs a page of the manual as a reader would, top to bottom, in one folder.

A block whose first line is a comment with a file's name is saved as that file. In a console block, each `$` line is
run and must print what follows it; a line of `...` stands for any lines. With INTERPOSE_REWRITE_PAGES=1, output that
no longer fits is written into the page instead.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.bed import product

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) ([\w-]+\.\w+)\n")
_STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# Process folders, run folders, addresses, hashes, process ids and times.
_VARYING = re.compile(
    r"[\w+-]+-\d+-\d{16}|\d{8}-\d{6}-[0-9a-f]{6}|0x[0-9a-f]{6,}|\+0x[0-9a-f]+"
    r"|\b[0-9a-f]{16}\b|process \d+|[\d.,]+ [µum]s\b"
)


def run(page, folder, environment, section=None):
    """Returns the number of commands that were run. `section` is the only `##` heading whose blocks count."""
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | environment
    commands = []

    def step(match):
        command, expected = match.groups()
        commands.append(command)
        options = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        printed = product.call("bash", "-c", command, cwd=folder, env=environment, **options).stdout
        if _fits(expected, printed):
            return match[0]
        assert os.environ.get("INTERPOSE_REWRITE_PAGES"), f"$ {command}\n{printed}\n{page.name} has:\n{expected}"
        return f"$ {command}\n{printed}"

    def block(match):
        language, text = match.groups()
        if section and re.findall(r"^## (.*)", before[: match.start()], re.MULTILINE)[-1:] != [section]:
            return match[0]
        if language == "console":
            return f"```console\n{_STEP.sub(step, text)}```"
        if name := _FILE_NAME.match(text):
            (folder / name[1]).write_text(text)
        else:
            assert language not in ("python", "toml"), f"{page.name}: name this block's file, so that it can be run"
        return match[0]

    before = page.read_text()
    if (after := _BLOCK.sub(block, before)) != before:
        page.write_text(after)
    return len(commands)


def _fits(expected, printed):
    def steady(text):
        return re.sub(" +", " ", _VARYING.sub("*", text))

    lines = steady(expected).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, steady(printed)) is not None
