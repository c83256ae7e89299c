"""Small configuration files that would take all time or memory."""

import pytest

from interpose.config import Config, file, load
from interpose.errors import InputError

HOOK = '[[hook]]\nuse = "print"\n'
REFUSED = {
    "dotted key": (HOOK + "options" + ".a" * 20_000 + " = 1", ":3: .*limit of 32"),
    "quoted parts": (HOOK + "options" + """ . "a\\"" . '.'""" * 10_000 + " = 1", ":3: .*limit of 32"),
    "table header": ("\n[a" + ".a" * 20_000 + "]", ":2: .*limit of 32"),
    "lists": (HOOK + "options.a = " + "[" * 2000 + "]" * 2000, "limit of 32"),
    "tables": (HOOK + "options = " + "{a = " * 2000 + "1" + "}" * 2000, "limit of 32"),
    "dots in tables": (HOOK + "options = " + f"{{{'a.' * 20}a = " * 100 + "1" + "}" * 100, ":3: .*limit of 32"),
    "a setting": ("trace = " + "[" * 100 + "]" * 100, ":1: trace.*limit of 32"),
    "a long number": (HOOK + "skip = 0x" + "f" * 20_000, ":3: .*limit of 1,024 bits"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_past_a_limit(tmp_path, text, message):
    (tmp_path / "hooks.toml").write_text(text)
    with pytest.raises(InputError, match=message) as error:
        load(tmp_path / "hooks.toml")
    assert len(str(error.value)) < 300


def test_within_the_limits(tmp_path):
    (tmp_path / "hooks.toml").write_text(f"# {'.' * 100} {'a.' * 100}\n{HOOK}options{'.a' * 25} = '{'a.' * 100}'")
    config = load(tmp_path / "hooks.toml")
    assert Config.from_json(config.to_json()) == config


def test_the_search_for_a_line_gives_up_in_a_large_file(tmp_path, monkeypatch):
    parsed, parse = [], file._parse_toml
    monkeypatch.setattr(file, "_parse_toml", lambda text: parsed.append(len(text)) or parse(text))
    (tmp_path / "hooks.toml").write_text(HOOK + "options.a = [\n" + f"'{'a' * 100}',\n" * 2000 + "]\ncount = 0")
    with pytest.raises(InputError, match=r"hooks\.toml: hook\.count: expected"):
        load(tmp_path / "hooks.toml")
    assert sum(parsed) < 2 << 20
