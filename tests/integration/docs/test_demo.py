"""`./build.sh demo CMD...`, from the point where build.sh has installed everything."""

import re
import subprocess
import sys
from pathlib import Path

from tests.bed import cann, hip, product
from tests.bed.cache import REPOSITORY


def on_test_bed(folder: Path, *command: object) -> subprocess.CompletedProcess[str]:
    hip.program(hip.SAXPY)  # skips the test on a machine that cannot build for HIP
    return product.call(sys.executable, "-m", "tests.bed.demo", folder, *command, cwd=REPOSITORY)


def test_the_guides_commands_build_kernels_that_run(tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    script = re.search(r"^\./build\.sh demo bash.*\n((?s:.*?))```", (REPOSITORY / "docs/guide.md").read_text(), re.M)[1]
    script += "interpose run --quiet --dump saxpy -o out -- ./saxpy\n"
    script += "interpose replay out/*/dumps/0-saxpy --code saxpy_fixed.hsaco\n"
    result = on_test_bed(tmp_path, "bash", "-ec", script)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("saxpy: 1024 of 1024 results are correct\n") == 2
    assert result.stdout.endswith("equal: 2 buffers, compared bit for bit\n")


def test_a_changed_header_is_compiled_again(tmp_path):
    (tmp_path / "main.hip").write_text('#include "status.hpp"\nint main() { return STATUS; }\n')
    script = 'for n in 3 4; do echo "#define STATUS $n" > status.hpp; hipcc main.hip; ./a.out; echo $?; done'
    assert on_test_bed(tmp_path, "bash", "-c", script).stdout == "3\n4\n"


def test_a_cann_program_runs_there_too(tmp_path):
    assert on_test_bed(tmp_path, *cann.example()).stdout == "add_custom: 256 of 256 sums are correct\n"


def test_mistakes_are_named_without_a_traceback(tmp_path):
    (tmp_path / "bad.hip").write_text("int main() { return undeclared; }\n")
    for command, message in [
        (["./absent"], "cannot run ./absent"),
        (["hipcc", "absent.hip"], "there is no file absent.hip"),
        (["hipcc", "bad.hip", "other.cpp"], "give one source file"),
        (["hipcc", "bad.hip"], "bad.hip:1:21: error: use of undeclared identifier"),
    ]:
        result = on_test_bed(tmp_path, *command)
        assert result.returncode != 0
        assert message in result.stderr
        assert "Traceback" not in result.stderr
