"""A runtime whose rtArgsEx_t has 16-bit offsets."""

import pytest

from tests.bed import cann
from tests.integration.cann.conftest import Machine
from tests.integration.cann.expected import CORRECT, TILING_BYTES, multiples
from tests.integration.dumps.tools import on_cann, replays

CALL = "rtKernelLaunchWithHandleV2"


@pytest.fixture
def old(tmp_path):
    return Machine(cann.OLD_LAYOUT, tmp_path)


def program(*lines):
    return [cann.old_scenarios(), *cann.scenario_list(cann.add_kernel(), lines)[1:]]


def test_its_launches_are_read_and_their_dumps_replay_on_a_current_runtime(old):
    config = 'trace = true\n[[hook]]\nuse = "dump"\ncount = "all"\n'
    result = old.preload(program(CALL, f"{CALL} host-input", f"{CALL} device-args"), config=config)
    assert result.stdout == CORRECT * 3
    assert [launch["tiling"] for launch in result.launches] == [TILING_BYTES.hex()] * 2 + [None]
    assert (result.dumps[1] / "input_1.bin").read_bytes() == multiples(2)
    assert [outcome.status for outcome in replays(on_cann(), *result.dumps)] == [0] * 3
    [outcome] = replays(cann.environment(cann.OLD_LAYOUT), result.dumps[0])
    assert outcome.refused("too old to replay", "8.5")


def test_a_change_is_refused(old):
    result = old.preload(program(CALL), hook="@interpose.on_launch\ndef _(launch): launch.args[0].value = 0")
    assert result.stdout == CORRECT
    assert "older than 8.5" in result.stderr
