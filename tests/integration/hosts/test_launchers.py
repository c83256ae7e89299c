"""Many processes that share one run."""

import json

import pytest

from tests.bed import cann, product
from tests.bed.cache import tool
from tests.integration.hosts.hosting import CANN, SUM, SUMMING_HOOK

RANKS = 3


@pytest.mark.parametrize("inside", [False, True])
def test_mpirun(tmp_path, inside):
    """The program's own status would make mpirun end the other ranks."""
    (tmp_path / "hook.py").write_text(f"import interpose\n{SUMMING_HOOK}")
    launcher = [tool("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", RANKS]
    ours = [*product.INTERPOSE, "run", "--trace", "--hook", "hook.py", "--dump", "*", "--rank", "1", "--"]
    program = ["sh", "-c", '"$0" add add; test $? = 7', CANN.program("state")]
    command = launcher + ours + program if inside else ours + launcher + program
    result = product.call(*command, env=CANN.environment(tmp_path / "log"), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "add is done\n" * 2 * RANKS), result.stderr
    assert result.stderr.count("recorded in") == (RANKS if inside else 1)

    latest = tmp_path / "interpose.out/latest"
    assert len([*latest.parent.iterdir()]) == 2, "one run, and the link to it"
    report = json.loads(product.command("show", latest, "--json").stdout)
    assert [process["rank"] for process in report["processes"]] == list(range(RANKS))
    assert report["launches"] == 2 * RANKS
    assert [dump["rank"] for dump in report["dumps"]] == [1]
    assert product.Result(0, "", "", latest).notes["sum"] == [SUM] * 2

    trace = [json.loads(line) for line in product.command("trace", latest, "--format", "jsonl").stdout.splitlines()]
    assert sorted(launch["pid"] for launch in trace) == [task["pid"] for task in cann.tasks(tmp_path / "log")]
    assert sorted(launch["rank"] for launch in trace) == sorted([*range(RANKS)] * 2)
    prefixes = {line[:9] for line in product.command("trace", latest).stdout.splitlines()}
    assert prefixes == {f"[rank {rank}] " for rank in range(RANKS)}
