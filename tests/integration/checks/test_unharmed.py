"""The checks change nothing in the programs of unharmed.py, and go on working in them."""

import pytest

from tests.bed import hip, product
from tests.integration.checks import planted

MEBIBYTE = 1 << 20


def command(vendor, scenario):
    python, flag, _, *rest = planted.command(vendor, scenario)
    return [python, flag, planted.HERE / "unharmed.py", *rest]


def run(folder, scenario, *flags, on=hip.NEWEST, unchanged=True, **options):
    vendor = "cann" if on == "cann" else "hip"
    variables = planted.environment("cann") if on == "cann" else hip.environment(on, latency=0)
    result = product.run(folder, command(vendor, scenario), *flags, env=variables, **options)
    assert result.returncode == 0, result.stderr
    if unchanged:
        assert result.stdout == product.call(*command(vendor, scenario), env=variables, check=True).stdout
    return result


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_another_process_gets_the_memory_between_the_guard_zones(tmp_path, version):
    result = run(tmp_path, "share", "--check", "bounds", on=version)
    assert result.stdout.endswith("[0.0, 1.0, 2.0] 0 1024 (8, 1024, 8, 1024)\n[0.0, 7.0, 2.0]\n")
    assert result.events("finding") == []


def test_a_process_without_the_shim_is_refused_instead_of_given_a_guard_zone(tmp_path):
    result = run(tmp_path, "share_with_a_process_without_the_shim", "--check", "bounds", unchanged=False)
    assert "only a process that runs under interpose can open it" in result.stderr
    assert "hipIpcOpenMemHandle failed with 1\n" in result.stderr


def test_a_pool_shares_the_memory_between_the_guard_zones(tmp_path):
    assert run(tmp_path, "share_from_a_pool", "--check", "bounds").stdout == "[0.0, 1.0, 2.0]\n"


def test_a_descriptor_that_would_start_in_a_guard_zone_is_refused(tmp_path):
    result = run(tmp_path, "share_as_a_descriptor", "--check", "bounds", unchanged=False)
    assert result.stdout == "801\n" and "run without --check bounds" in result.stderr


def test_guard_zones_keep_an_npus_allocation_at_the_start_of_a_page(tmp_path):
    hook = """
    @interpose.on_allocate
    def tell(call):
        yield
        print("guard", call.allocation.guard)
    """
    result = run(tmp_path, "pages", "--check", "bounds", hook=hook, on="cann", unchanged=False)
    guards = [int(line.split()[1]) for line in result.stderr.splitlines() if line.startswith("guard ")]
    assert guards == [4096, 2 * MEBIBYTE, 2 * MEBIBYTE, 4096, 0, 2 * MEBIBYTE]


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_blocked_streams_do_not_hold_up_our_writes(tmp_path, version):
    assert run(tmp_path, "behind_blocked_streams", "--poison", on=version, unchanged=False).stdout == "poisoned\n"


@pytest.mark.parametrize("version", hip.EVERY_VERSION)
def test_a_write_that_was_given_up_never_lands(tmp_path, version):
    result = run(tmp_path, "behind_blocked_streams_of_low_priority", "--poison", "--wait-timeout=0.5", on=version)
    assert result.stdout == "untouched\n"
    assert "our copies share a hardware queue with a busy stream" in result.stderr


def test_a_collective_gets_one_long_wait(tmp_path):
    result = run(tmp_path, "collective", "--sync", "--wait-timeout=2", unchanged=False)
    assert result.events("counts")[-1]["counts"]["waits that timed out"] == 2


@pytest.mark.parametrize("runtime", [hip.NEWEST, "cann"])
def test_an_unread_error_outlives_a_guard_that_does_not_fit(tmp_path, runtime):
    result = run(tmp_path, "unread_error", "--check", "bounds", on=runtime)
    assert len(set(result.stdout.split())) == 1 and result.stdout.split()[0] != "0"
    assert [count for what, count in result.events("counts")[-1]["counts"].items() if "could not guard" in what] == [1]


@pytest.mark.parametrize("version", ["6.3.3", hip.NEWEST])
def test_a_row_of_mappings_ends_where_access_does(tmp_path, version):
    hook = """
    @interpose.on_launch
    def read_to_the_end(launch):
        buffer = launch.args[0].buffers[0]
        try:
            buffer.read(buffer.size - 8)
            launch.annotate("mappings", [buffer.allocation.size >> 21, buffer.size >> 21])
        except interpose.Unavailable as error:
            launch.annotate("mappings", str(error).partition(", but ")[2])
    """
    result = run(tmp_path, "segments", hook=hook, on=version, unchanged=False)
    refusal = "this device has not been given access to it"
    assert result.notes["mappings"] == [[3, 2], refusal, [5, 4], [2, 1], [2, 1], [5, 1]]


def test_a_forked_child_is_checked_afresh(tmp_path):
    result = run(tmp_path, "fork", "--check", "races,nan,bounds", config=planted.SIGNATURES, on="cann", unchanged=False)
    assert [finding["hook"] for finding in result.events("finding")] == ["nan", "nan"]


def test_a_fault_on_one_npu_stops_the_checks_there_and_nowhere_else(tmp_path):
    result = run(tmp_path, "fault_on_one_device", "--check", "nan", "--sync", config=planted.SIGNATURES, on="cann")
    assert [finding["launch"] for finding in result.events("finding")] == [1]
    assert "launches that nan could not check, since the device did not answer: 1\n" in result.stderr
