"""The shim built with sanitizers, in the real product; and applications that have one themselves."""

import os
import shutil
from pathlib import Path

from tests.bed import cann, product
from tests.bed.cache import REPOSITORY, cached, check, tool
from tests.integration.hosts.hosting import CANN, OWN_STATUS, compare

NATIVE = REPOSITORY / "native"
EVERYTHING = 'trace = true\n[[hook]]\nuse = "dump"\n[[hook]]\nuse = "bounds"\n'


def sanitized_shim(tmp_path, sanitizers):
    """A copy of the package's layout whose shim has these sanitizers."""

    def build(folder):
        flags = f"CFLAGS=-O0 -g1 -fsanitize={sanitizers} -fno-sanitize-recover=all"
        check(tool("make"), "-C", NATIVE, f"OUT={folder}", flags, "shim")

    built = cached("sanitized-shim", [sanitizers, NATIVE / "Makefile", *sorted(NATIVE.rglob("*.*"))], build)
    package = tmp_path / "interpose"
    package.mkdir()
    for entry in [*(REPOSITORY / "interpose").iterdir(), *Path(product.shim()).parent.glob("python.txt")]:
        if entry.name != "libinterpose.so":
            (package / entry.name).symlink_to(entry)
    return shutil.copy(built / "libinterpose.so", package)


def run_sanitized(tmp_path, shim, runtime, command, config, env=None):
    (tmp_path / "config.toml").write_text(f'output = "out"\nquiet = true\n{config}')
    library = check("gcc", f"-print-file-name={runtime}").strip()
    preload = [f"LD_PRELOAD={library} {shim}", "INTERPOSE_CONFIG=config.toml"]
    # These runtimes predate kernels that spread mappings more widely.
    fixed_layout = [tool("setarch"), os.uname().machine, "--addr-no-randomize"]
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    (tmp_path / "log").unlink(missing_ok=True)
    env = CANN.environment(tmp_path / "log") | (env or {})
    result = product.call(*fixed_layout, "env", *preload, *command, env=env, cwd=tmp_path)
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    run = product.Result(result.returncode, result.stdout, result.stderr, tmp_path / "out")
    assert len(run.launches) == CANN.launch_count(tmp_path / "log") > 0, result.stderr
    return run


def test_the_shim_is_clean_under_asan_and_ubsan(tmp_path):
    shim = sanitized_shim(tmp_path, "address,undefined")
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # the stand-in frees nothing at exit
    every_launch = cann.scenario_list(cann.add_kernel(parameters=True), cann.launch_calls("9.2"))
    assert run_sanitized(tmp_path, shim, "libasan.so", every_launch, EVERYTHING, env).returncode == 0
    threads = [CANN.program("threads"), "crowd", "key_destructor", "fork_and_add", "coroutine"]
    assert run_sanitized(tmp_path, shim, "libasan.so", threads, EVERYTHING, env).returncode == OWN_STATUS
    churn = [CANN.program("flood"), "churn"]
    assert run_sanitized(tmp_path, shim, "libasan.so", churn, "trace = true", env).returncode == OWN_STATUS


def test_the_tables_are_clean_under_tsan(tmp_path):
    shim = sanitized_shim(tmp_path, "thread")
    command = [CANN.program("flood"), "churn"]
    assert run_sanitized(tmp_path, shim, "libtsan.so", command, "trace = true").returncode == OWN_STATUS


def test_an_application_built_with_asan_reports_nothing_of_ours(tmp_path):
    command = [
        tool("setarch"),
        os.uname().machine,
        "--addr-no-randomize",
        CANN.program("threads", "-fsanitize=address"),
    ]
    compare(tmp_path, [*command, "add", "crowd"], flags=()).assert_complete()
    # LeakSanitizer warns of the parent's other threads in a child that exits.
    assert "leaked" not in compare(tmp_path, [*command, "crowd", "add", "idle_children"], flags=()).run.stderr
