import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interpose.config import Config, load, parse_size, verify
from interpose.config.settings import SETTINGS
from interpose.errors import InputError
from interpose.model.selectors import PARSERS
from tests.bed.cache import REPOSITORY

MANUAL = (REPOSITORY / "docs/configuration.md").read_text()
EXAMPLE = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "add_tiling.h").write_text("struct AddTiling { uint32_t totalLength, tileNum; };")
        (tmp_path / "hooks.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "hooks.toml"

    return save


def test_the_manuals_example(saved, tmp_path):
    config = load(saved(EXAMPLE))
    verify(config)
    assert (config.output, config.trace, config.sync, config.max_size) == (tmp_path / "out", True, False, 10 << 30)
    dump, meminfo = config.hooks
    assert dump.selectors.keywords() == {"kernel": ["AddCustom*"], "when": "tiling.tileNum == 0", "skip": 10}
    assert (meminfo.use, meminfo.options["code"], meminfo.folder) == ("meminfo", "saxpy_instrumented.hsaco", tmp_path)
    (kernel,) = config.kernels
    assert kernel.matches(["x", "AddCustom_1"], None) and not kernel.matches(["Add"], None)
    assert [(item.name, item.offset) for item in kernel.declared(4)] == [("x", 0), ("y", 8), ("z", 16), ("tiling", 24)]
    assert kernel.args["x"].size.evaluate({"tiling": kernel.tiling_layout.decode(b"\x05\0\0\0")}) == 10
    assert Config.from_json(config.to_json()) == config


def test_the_manual_and_config_follow_the_tables():
    keys = [setting.key for setting in SETTINGS]
    assert [field.name for field in fields(Config)][: len(keys)] == keys
    for setting in SETTINGS:
        assert re.search(rf"^\| `{setting.key}` \| `{setting.flag}.* {re.escape(setting.help)} \|$", MANUAL, re.M)
    assert [key for key in PARSERS if f"\n| `{key}` |" not in MANUAL] == []


def test_saved_on_windows(saved):
    assert load(saved(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))) == load(saved(EXAMPLE))


def test_two_headers(saved, tmp_path):
    (tmp_path / "params.h").write_text("struct Params { double a, b; };")
    text = '[[kernel]]\nmatch = ["a"]\nheader = "params.h"\nargs.0 = { struct = "Params", shape = [2, "blocks"] }\n'
    config = load(saved(text + 'tiling = { header = "add_tiling.h", struct = "AddTiling" }'))
    (kernel,) = Config.from_json(config.to_json()).kernels
    assert (kernel.struct_layout(kernel.args[0].struct).size, kernel.tiling_layout.size) == (16, 8)
    assert (kernel,) == config.kernels


HOOK = '[[hook]]\nuse = "dump"\n'
KERNEL = '[[kernel]]\nmatch = "*"\n'


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("# note\ntrce = true", 2, "did you mean 'trace'"),
        ("max-size = 1", 1, "did you mean 'max_size'"),
        (HOOK + HOOK + 'kernel = [\n"a",\n"b"]\nskp = 1\n' + HOOK, 8, "did you mean 'skip'"),
        (HOOK + 'kernel = [\n"a",\n3,\n]\n', 3, "glob"),
        (HOOK + "trace = true", 3, "move it above"),
        (HOOK + "size = 8", 3, "options = "),
        (HOOK + 'when = "1 +"', 3, "column 4"),
        (HOOK + "options = { day = 2024-01-01 }", 3, "in quotes"),
        (HOOK + '[[hook]]\nkernel = "a"', 3, "'use' is missing"),
        ('[hook]\nuse = "dump"', 1, "double brackets"),
        ('[[hook]]\nuse = "absent.py"', 2, "no hook file"),
        ('[[hook]]\nuse = "hooks\\new.py"', 2, "Windows path"),
        ("output = 'C:\\out'", 1, "Windows path"),
        ('\noutput = "C:\\Users\\me"', 2, "forward slashes"),
        ("output = \u201cout\u201d", 1, "straight quotes"),
        ("trace = True", 1, "lower case"),
        ('trace = "yes"', 1, "true or false"),
        ("max_size = 2G", 1, "go in quotes"),
        ("error_exitcode = 256", 1, "1 to 255"),
        ("wait_timeout = nan", 1, "seconds"),
        (EXAMPLE.encode("utf-16"), 1, "UTF-16"),
        ("\n# 注释".encode("gbk"), 2, "not UTF-8"),
        (KERNEL + '[kernel.args.x]\nsize = 1\ndtype = "flaot16"', 5, "did you mean 'float16'"),
        (KERNEL + "symbols = { blocks = 1 }", 3, "choose another"),
        (KERNEL + 'tiling = { struct = "T" }', 3, "no header"),
        (KERNEL + 'tiling = { header = "absent.h", struct = "T" }', 3, "cannot read .*absent.h"),
        (KERNEL + 'tiling = { header = "add_tiling.h", struct = "AddTilling" }', 3, "did you mean 'AddTiling'"),
        (KERNEL + 'signature = "(Thing t)"', 3, "Thing is not declared"),
        (KERNEL + 'signature = "(int *input)"\nargs.inptu.size = 4', 4, "did you mean 'input'"),
        (KERNEL + 'signature = "(int *job)"\nargs."jbo+8".size = 4', 4, "did you mean 'job'"),
        (KERNEL + "args.job+8.size = 4", 3, "goes in quotes"),
        (KERNEL + 'args."job+8".struct = "T"', 3, "whole parameter"),
        (KERNEL + 'args."job+x".size = 4', 3, "NAME.OFFSET"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_give_file_line_and_cause(saved, text, line, message):
    with pytest.raises(InputError, match=rf"hooks\.toml:{line}: .*{message}"):
        verify(load(saved(text)))


def test_missing_and_endless_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load(tmp_path / "absent.toml")
    with pytest.raises(InputError, match="limit of 256 KiB"):
        load("/dev/zero")


def test_sizes():
    assert {parse_size(size) for size in ("2G", "2 GiB", "2gb", " 2048 M", "2147483648", 2 << 30)} == {2 << 30}
    assert parse_size("1.5k") == 1536


@pytest.mark.parametrize("size", ["", "1,5G", "1.5", "2 GiG", -1, True, 2.0, "99999999999T"])
def test_wrong_sizes(size):
    with pytest.raises(InputError, match="size"):
        parse_size(size)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "hook": [3]}', "[" * 100_000], ids=len)
def test_wrong_stored_configurations(text):
    with pytest.raises(InputError, match="stored configuration"):
        Config.from_json(text)


KEYS = st.sampled_from(["use", "match", "args", "tiling", "struct", "shape", "options", "symbols", "0", *PARSERS])
VALUES = st.recursive(
    st.sampled_from(["dump", "a.py", "", 0, 1, -1, 0.5, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from([("hook", "use"), ("kernel", "match")]), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_entry_survives_json_or_is_refused(kind, entry):
    config = Config()
    with suppress(InputError):
        config = Config.from_table({kind[0]: [{kind[1]: "dump", **entry}]}, REPOSITORY)
    assert Config.from_json(config.to_json()) == config


def test_the_application_imports_no_parser(saved):
    code = "import sys; from interpose.config import Config; Config.from_json(sys.argv[1]); print(*sys.modules)"
    stored = load(saved(EXAMPLE)).to_json()
    modules = subprocess.run([sys.executable, "-c", code, stored], check=True, capture_output=True, text=True).stdout
    assert not {"tomllib", "tomli", "pcpp", "cffi", "numpy", "argparse"} & set(modules.split())
