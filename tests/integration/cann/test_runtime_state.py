"""What hooks do to the device, failures included, does not show in the application's view of the runtime."""

from tests.bed import cann, product
from tests.integration.cann.expected import CORRECT, multiples

BUSY_HOOK = """
    from contextlib import suppress

    @interpose.on_launch
    def _(launch):
        for doomed in (lambda: launch.allocate(1 << 46), lambda: launch.memory.ask_runtime(1 << 40)):
            with suppress(interpose.Unavailable):
                doomed()
        with suppress(interpose.Unavailable):
            launch.allocate(8).write(b"12345678")
            launch.annotate("read", [launch.device, float(launch.args[0].array("float32").sum())])
        yield
"""


def test_errors_the_device_and_the_capture_mode_stay_as_they_were(either):
    program = cann.python_program(cann.add_kernel(), "state")
    bare = either.bare(program).stdout
    assert "during a capture: errors (0, 0), device 0, capture mode 0\ncapture 0\n" in bare
    count = len(either.tasks)
    result = either.preload(program, config="trace = true", hook=BUSY_HOOK)
    assert (result.stdout, result.stderr) == (bare, "")
    assert result.notes["read"] == [[0, 10]] * 4 + [[1, 10]] * 2
    assert len([launch for launch in result.launches if launch["status"] == 0]) == len(either.tasks) == count


def test_two_devices_in_one_process(either):
    calls = ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithConfig", "aclrtLaunchKernel"]
    lines = [f"{call} mix device={device}" for call in calls for device in (0, 1)]
    code = cann.add_kernel("-DMEMINFO=5", core="mix")
    config = (
        f'[[hook]]\nuse = "dump"\ncount = "all"\n[[hook]]\nuse = "meminfo"\noptions = {{ code = "{code}", size = 24 }}'
    )
    result = either.preload(cann.scenario_list(cann.add_kernel(core="mix"), lines), config=config)
    assert result.stdout == CORRECT * len(lines)
    devices = [product.manifest(dump)["device"] for dump in result.dumps]
    assert devices == [task["device"] for task in either.tasks] == [0, 1] * len(calls)
    assert {(dump / "input_1.bin").read_bytes() for dump in result.dumps} == {multiples(2)}
    sync_addresses = [cann.words(task)[0] for task in either.tasks]
    assert sync_addresses == sync_addresses[:2] * len(calls)
    assert len(list(result.folder.glob("*/meminfo/*"))) == len(lines)
