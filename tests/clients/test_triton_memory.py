"""What Triton's cache tells of a launch, and `--check memory` on unmodified Triton scripts."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import interpose
from tests.bed import hip_clients, pages, product, shell
from tests.bed.cache import REPOSITORY

FAULTS = hip_clients.PROGRAMS / "triton_faults.py"
TUTORIALS = hip_clients.PROGRAMS / "triton_tutorials.py"
MEMORY = '[[hook]]\nuse = "memory"\n'


def environment():
    return hip_clients.environment(latency=0)


def checked(folder, *command, flags=()):
    result = product.run(folder, ["python", *command], "--check", "memory", *flags, env=environment())
    assert result.returncode == 0, result.stderr
    return result


def plain(*command):
    return product.call("python", *command, env=environment(), check=True).stdout


def messages(result):
    return [re.sub(r"\S*/(\w+\.py:\d+):\d+", r"\1", finding["message"]) for finding in result.events("finding")]


def at(comment):
    lines = [line.endswith(f"# {comment}") for line in FAULTS.read_text().splitlines()]
    return f"triton_faults.py:{1 + lines.index(True)}"


BAD_INDEX = f"{at('a bad index')} read 4 bytes at table+412, past its 400 bytes; block 0, thread 17; dropped"


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return checked(tmp_path_factory.mktemp("wrong"), FAULTS, "wrong", flags=["--dump-findings"])


def test_each_planted_fault_is_found_with_its_line_and_its_tensor(wrong):
    assert [message.partition("\nsaved in")[0] for message in messages(wrong)] == [
        f"{at('no mask')} wrote 4 bytes at out_ptr+400, past its 400 bytes; block 1, thread 36; 28 such accesses; "
        "dropped",
        f"{at('the last tile')} read 8 bytes at b_ptr+768, past its 768 bytes; block 0, thread 32; 32 such accesses; "
        "dropped",
        f"{BAD_INDEX}\ninlined at {at('its caller')}",
        f"{at('a negative offset')} read 4 bytes at x_ptr-4, before its 256 bytes; block 0, thread 0; dropped",
        f"{at('32 bits overflow')} made an atomic access to 4 bytes at counts-{4 << 32}, before its 32 bytes; block 0, "
        "thread 0; dropped",
    ]


@pytest.mark.parametrize("command", [(FAULTS, "right"), (TUTORIALS, "softmax", "layer_norm", "matmul", "autotune")])
def test_correct_kernels_give_no_finding_and_the_same_bits(tmp_path, command):
    result = checked(tmp_path, *command)
    assert result.stdout == plain(*command)
    assert "memory" not in result.stderr.replace(str(tmp_path), "")
    assert any(kernel["by_hook"] for kernel in result.events("kernel"))


def test_a_kernel_is_checked_at_each_run_of_its_graph(tmp_path):
    result = checked(tmp_path, FAULTS, "graph")
    assert result.stdout.splitlines() == ["[ 4. 99.  6.]", "[4. 0. 6.]", "[ 4. 98.  6.]"]
    [message] = messages(result)
    assert message.startswith(f"in graph launch #2, {at('a bad index')} read 4 bytes at table+{1 << 30}, past its 400")


def test_a_dump_has_names_dtypes_the_source_line_and_all_to_build_the_kernel_again(wrong, tmp_path):
    folder = wrong.dumps[2]
    dump = interpose.open(folder)
    assert (dump.array("index_ptr").dtype, dump.array("index_ptr")[17]) == ("int32", 103)
    assert re.fullmatch(r"/.*/triton_faults\.py:\d+", product.manifest(folder)["source_line"])
    assert json.loads((folder / "code.json").read_text())["num_warps"] == 1
    for name in "code.llir", "code.json":
        shutil.copy(folder / name, tmp_path)
    made = product.command("instrument", "code.llir", "-o", "checked.hsaco", cwd=tmp_path, env=environment())
    assert made.stdout == "checked.hsaco: 1 kernel for gfx90a, with checks at 3 places\n", made.stderr

    # With no cache to look in, that build is used for the code that it came from, and for no other.
    config = f'no_frameworks = true\n{MEMORY}options.code = "{tmp_path}/checked.hsaco"'
    result = product.preload(tmp_path, ["python", FAULTS, "graph"], config=config, env=environment())
    assert "read 4 bytes at arg0+1073741824" in messages(result)[0]


def test_without_run_it_uses_the_kept_builds_or_says_what_to_do(wrong, tmp_path):
    config = f'{MEMORY}kernel = "gather"'
    assert len(messages(product.preload(tmp_path, ["python", FAULTS, "graph"], config=config, env=environment()))) == 1
    cache = shutil.copytree(environment()["TRITON_CACHE_DIR"], tmp_path / "cache", ignore=lambda *_: ["interpose"])
    variables = environment() | {"TRITON_CACHE_DIR": str(cache)}
    result = product.preload(tmp_path, ["python", FAULTS, "right"], config=config, env=variables)
    assert re.search(r"not checked: only `interpose run .*`interpose instrument \S+gather.llir", result.stderr)
    assert "launches of gather that memory left unchecked: 1" in product.command("show", result.folder).stdout


def test_a_write_into_the_pool_is_reported_and_carried_out(tmp_path):
    result = checked(tmp_path, hip_clients.PROGRAMS / "torch_overrun.py", tmp_path / "cache")
    [message] = messages(result)
    assert re.fullmatch(rf"{at('no mask')} wrote 4 bytes at out_ptr\+400, past its 400 bytes; .* accesses", message)
    assert result.stdout == "400.0\n"


def test_instrumented_kernels_compile_for_three_gpus_and_fuse_the_same_arithmetic():
    builds = [json.loads(line) for line in plain(hip_clients.PROGRAMS / "triton_targets.py").splitlines()]
    assert [each["target"] for each in builds] == ["gfx90a"] * 3 + ["gfx942"] * 3 + ["gfx1100"] * 3
    assert all(each["size"] and each["sites"] >= 3 and not each["unchecked"] for each in builds)
    before, after = zip(*(each["fused"] for each in builds), strict=True)
    assert before == after
    assert any(before)


def test_the_manual_prints_what_its_page_shows(tmp_path):
    shutil.copy(hip_clients.PROGRAMS / "tiny_tensors.py", tmp_path)
    path = f"{shell.compiler_folder()}:{environment()['PATH']}:{Path(sys.executable).parent}"
    variables = environment() | {"PATH": path, "TRITON_CACHE_DIR": str(tmp_path / "cache")}  # it keeps the path
    assert pages.run(REPOSITORY / "docs/memory-check.md", tmp_path, variables) == 4
