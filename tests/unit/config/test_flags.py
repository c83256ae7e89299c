import argparse
import shlex

import pytest

from interpose.config import Config, verify
from interpose.config.flags import add_declaration_options, add_run_options, from_declaration_options, from_run_options
from interpose.errors import InputError

FILE = """
trace = true
max_size = "1G"
[[hook]]
use = "print"
[[kernel]]
match = "a*"
signature = "(void *x)"
args.x = { dtype = "int8", size = 16 }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hooks.toml").write_text(FILE)


def parsed(line, add_options=add_run_options):
    parser = argparse.ArgumentParser()
    add_options(parser)
    assert parser.format_help()
    return parser.parse_args(shlex.split(line))


def test_no_flags_give_the_defaults():
    assert from_run_options(parsed("")) == Config()


def test_flags_add_hooks_and_override_settings(tmp_path):
    hooks = "--dump 'a*' --hook my.py --check nan,bounds --dump b --count all --skip 0"
    config = from_run_options(parsed(f"-c hooks.toml {hooks} --max-size 2gb -o out --sync --wait-timeout 500ms"))
    assert (config.trace, config.sync, config.max_size, config.wait_timeout) == (True, True, 2 << 30, 0.5)
    assert config.output == tmp_path / "out"
    shared = {"skip": 0, "count": "all"}
    assert [(hook.use, hook.selectors.keywords()) for hook in config.hooks] == [
        ("print", {}),
        ("dump", {"kernel": ["a*", "b"], **shared}),
        (str(tmp_path / "my.py"), shared),
        ("nan", shared),
        ("bounds", shared),
    ]
    assert Config.from_json(config.to_json()) == config
    with pytest.raises(InputError, match=r"^there is no hook file .*my\.py"):
        verify(config)


def test_a_backslash_in_the_working_directory_reaches_the_application(tmp_path, monkeypatch):
    home = tmp_path / "CORP\\me"
    home.mkdir()
    monkeypatch.chdir(home)
    received = Config.from_json(from_run_options(parsed("-o out --hook my.py")).to_json())
    assert (received.output, received.hooks[0].use) == (home / "out", str(home / "my.py"))


def test_dtype_overrides_the_file_and_reaches_other_kernels():
    line = "-c hooks.toml --dtype x=bf16 --dtype other=half --dtype 2=float"
    own, rest = from_declaration_options(parsed(line, add_declaration_options))
    assert (own.args["x"].dtype, own.args["x"].size.evaluate({})) == ("bfloat16", 16)
    assert rest.matches(["any"], None) and rest.args[2].dtype == "float32"
    config = from_run_options(parsed(line))
    verify(config)
    assert config.kernels == (own, rest)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--check nan,bound", "--check: .*did you mean 'bounds'"),
        ("--count 2", "--count applies to hooks given by flags"),
        ("--dump a --when 'a ='", "--when: write '=='"),
        ("--dump ''", "--dump: expected a glob"),
        ("--hook hooks/mine", "not a .py file"),
        (r"-o 'runs\first'", "--output: .* Windows path"),
        ("--max-size lots", "--max-size: expected a size"),
        ("--keep-last 0", "at least 1"),
        ("--dtype half", "ARG=TYPE"),
    ],
)
def test_wrong_flags(line, message):
    with pytest.raises(InputError, match=message):
        from_run_options(parsed(line))
