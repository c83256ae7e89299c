"""What the command line accepts."""

import re
import shlex

import pytest

from interpose.cli.main import COMMANDS, parse
from interpose.config.flags import from_run_options
from tests.bed.cache import REPOSITORY


def plain_examples(page):
    """The commands in blocks that name no language. They need programs and launchers, so they are not run."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (REPOSITORY / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    text = "".join(text for language, text in blocks if not language)
    return [shlex.split(line, comments=True) for line in re.findall(r"\binterpose ([^)\n]*)", text)]


@pytest.mark.parametrize("page", ["commands.md", "device-code.md"])
def test_the_manuals_plain_examples_are_accepted(page):
    examples = plain_examples(page)
    assert len(examples) >= 5
    for words in examples:
        arguments = parse(words)
        assert arguments.command == words[0]
        if arguments.command in ("run", "env"):
            assert len(from_run_options(arguments).hooks) == len(arguments.hook_flags or ())
        if arguments.command == "run":
            assert arguments.words == words[words.index("--") :]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_flags_cannot_be_abbreviated(command):
    for flag, status in (("--help", 0), ("--hel", 2)):
        with pytest.raises(SystemExit) as ending:
            parse([*command.split(), flag])
        assert ending.value.code == status
