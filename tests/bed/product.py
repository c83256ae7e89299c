"""Runs programs under interpose, as a user would.

result = product.run(tmp_path, [app, "in-place"], "--dump", "*", env=hip.environment("6.3.3", log))
result.stdout, result.launches, result.dumps
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

INTERPOSE = (sys.executable, "-m", "interpose")
TIMEOUT = 120
# What the agent and the shim say when they themselves fail. No test expects that unless it says so.
_OWN_FAILURES = ("the agent raised", "cannot start the agent", "Exception ignored")


class Result(NamedTuple):
    returncode: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def launches(self):
        """As `trace --format jsonl` gives them."""
        from interpose.runs.process import merged_launches, read_processes

        return [launch.to_json() for launch in merged_launches(read_processes(self.folder))]

    @property
    def dumps(self):
        """The dumps' folders, by process and launch."""
        folders = [path.parent for path in self.folder.glob("*/dumps/*/manifest.json")]
        return sorted(folders, key=lambda path: (path.parents[1], int(path.name.partition("-")[0]), path.name))

    def events(self, kind):
        lines = [line for path in sorted(self.folder.glob("*/events.jsonl")) for line in path.read_text().splitlines()]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    @property
    def notes(self):
        """What hooks passed to `annotate`, by name, in order."""
        notes = {}
        for event in self.events("annotation"):
            notes.setdefault(event["name"], []).append(event["value"])
        return notes


def call(*command, env=None, **options):
    """Any program, with `env` added to the environment."""
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": TIMEOUT, **options}
    return subprocess.run([str(word) for word in command], env=os.environ | (env or {}), **options)


def command(*words, **options):
    """An interpose command."""
    return call(*INTERPOSE, *words, **options)


def run(folder, program, *flags, hook=None, config=None, **options):
    """`interpose run`, into a new run in `folder`. `hook` and `config` are the texts of those files."""
    place = Path(tempfile.mkdtemp(dir=folder, prefix="run-"))
    if hook is not None:
        flags += ("--hook", _write(place / "hook.py", f"import interpose\n{textwrap.dedent(hook)}"))
    if config is not None:
        flags += ("-c", _write(place / "config.toml", textwrap.dedent(config)))
    return _result(command("run", "-o", place / "out", *flags, "--", *program, **{"cwd": folder, **options}), place)


def preload(folder, program, *, hook=None, config="", env=None, **options):
    """The same by LD_PRELOAD and a configuration file, which is quicker. `config` may start with settings."""
    place, env = Path(tempfile.mkdtemp(dir=folder, prefix="run-")), env or {}
    config = f'output = "out"\nquiet = true\n{textwrap.dedent(config)}'
    if hook is not None:
        _write(place / "hook.py", f"import interpose\n{textwrap.dedent(hook)}")
        config += '\n[[hook]]\nuse = "hook.py"\n'
    variables = {
        "LD_PRELOAD": f"{shim()} {env.get('LD_PRELOAD', '')}".strip(),
        "INTERPOSE_CONFIG": str(_write(place / "config.toml", config)),
    }
    return _result(call(*program, env=env | variables, **{"cwd": folder, **options}), place)


@functools.cache
def shim():
    return command("env", "--shim", check=True).stdout.removesuffix("\n")


def manifest(dump):
    return json.loads((dump / "manifest.json").read_text())


def _write(path, text):
    path.write_text(text)
    return path


def _result(process, place):
    assert not any(failure in (process.stderr or "") for failure in _OWN_FAILURES), process.stderr
    return Result(process.returncode, process.stdout, process.stderr, place / "out")
