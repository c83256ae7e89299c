"""Every way to launch is seen once, with the bytes that reached the device."""

import pytest

from tests.bed import cann
from tests.integration.cann.expected import CORRECT, TILING, has_handle, has_inline_tiling, recorded_words

TRACE = "trace = true"


@pytest.mark.parametrize("core", ["aiv", "mix"])
def test_each_call_is_recorded_once_with_its_arguments(either, core):
    calls, is_mix = cann.launch_calls(either.layout), core == "mix"
    lines = [f"{call} {'mix' * is_mix}" for call in calls]
    result = either.preload(cann.scenario_list(cann.add_kernel(core=core, parameters=True), lines), config=TRACE)
    assert (result.stdout, result.stderr) == (CORRECT * len(calls), "")
    for call, launch, task in zip(calls, result.launches, either.tasks, strict=True):
        assert (launch["call"], launch["kernel"], launch["status"]) == (call, task["kernel"], 0)
        assert (launch["grid"], launch["block"]) == (
            ([4, 2, 1], [32, 1, 1]) if "SIMT" in call else ([8, 1, 1], [1] * 3)
        )
        assert int(launch["stream"], 16) == task["stream"]
        known = 4 if has_inline_tiling(call) else 5
        assert recorded_words(launch)[:known] == cann.words(task)[is_mix:][:known], call
        assert launch["tiling"] == (f"{TILING.to_bytes(8, 'little').hex()}" if has_inline_tiling(call) else None), call
        assert [slot["offset"] for slot in launch["hidden"]] == [0] * is_mix + [40 + 8 * is_mix] * has_handle(call), (
            call
        )


def test_print_shows_a_simt_launchs_whole_geometry(npu):
    lines = ["aclrtLaunchSIMTKernelWithHostArgs", "aclrtLaunchKernelWithHostArgs"]
    result = npu.preload(cann.scenario_list(cann.add_kernel(), lines), config='[[hook]]\nuse = "print"')
    simt, flat = result.stderr.splitlines()
    assert " grid=4x2x1 block=32x1x1 " in simt
    assert " blocks=8 " in flat


def test_cpu_and_fusion_launches_are_counted_and_named(either):
    hook = """
        @interpose.on_launch
        def _(launch):
            try:
                launch.append_pointer(8)
            except interpose.Refused as error:
                launch.annotate("refusal", str(error))
    """
    result = either.preload(cann.scenario_list(cann.add_kernel(), cann.CPU_CALLS), config=TRACE, hook=hook)
    assert [task["call"] for task in either.tasks] == [launch["call"] for launch in result.launches]
    assert {launch["call"]: launch["kernel"] for launch in result.launches} == {
        "rtAicpuKernelLaunchExWithArgs": "CpuAdd",
        "rtAicpuKernelLaunchWithFlag": "CpuAdd",
        "rtCpuKernelLaunchWithFlag": "RunCpuKernel",
        "rtsLaunchCpuKernel": "CpuAdd",
        "rtKernelLaunchEx": "rtKernelLaunchEx",
        "rtKernelLaunchFwk": "CpuAdd",
        "rtFusionLaunch": "rtFusionLaunch",
    }
    assert all("cannot be changed" in refusal for refusal in result.notes["refusal"])
    assert len(result.notes["refusal"]) == len(cann.CPU_CALLS)


def test_a_cpu_operator_behind_an_ordinary_call_is_named_without_complaint(npu):
    result = npu.run(cann.python_program(cann.add_kernel(), "cpu_operator"), "--trace")
    [launch] = result.launches
    assert (launch["kernel"], recorded_words(launch)) == ("CpuAdd", cann.words(npu.tasks[0]))
    assert [event["problem"] for event in result.events("kernel")] == ["it is an AI CPU kernel, which is not decoded"]


def test_reused_handles_and_addresses_lead_to_their_new_owners(either):
    kernels = [cann.kernel_file(None, name) for name in ("first", "second")]
    calls = ["rtKernelLaunch", "rtKernelLaunchWithHandleV2", "rtLaunchKernelByFuncHandleV3", "aclrtLaunchKernel"]
    scenarios = [
        ("+", kernel, call, f"symbol={name}_0", "unload")
        for call in calls
        for kernel, name in zip(kernels, ("first", "second"), strict=True)
    ]
    hook = """
        @interpose.on_launch
        def _(launch):
            allocation = launch.args[2].buffers[0].allocation
            launch.annotate("z", [allocation.address, allocation.serial])
    """
    result = either.preload([cann.scenarios(), *sum(scenarios, ())[1:]], config=TRACE, hook=hook)
    names = ["first_0", "second_0"] * len(calls)
    assert [launch["kernel"] for launch in result.launches] == [task["kernel"] for task in either.tasks] == names
    addresses, serials = zip(*result.notes["z"], strict=True)
    assert list(addresses) == [cann.words(task)[2] for task in either.tasks]
    assert list(serials) == sorted(set(serials))
    assert cann.words(either.tasks[1])[0] == addresses[0]


def test_handles_are_followed_through_updates_and_resets(npu):
    kernel = cann.kernel_file(None, "add_custom")
    updated = npu.preload(cann.python_program(kernel, "handle_twice"), config=TRACE)
    assert [recorded_words(launch) for launch in updated.launches] == [[1, 2], [7, 2]]

    hook = "@interpose.on_launch\ndef _(launch): launch.annotate('patches', launch.argument_block.patches)"
    assert npu.preload(cann.python_program(kernel, "reset_handle"), hook=hook).notes["patches"] == [
        [[8, 16]],
        [[0, 16]],
    ]
    first, second = npu.tasks
    assert (cann.words(first), cann.words(second)) == ([5, first["address"] + 16, 9], [second["address"] + 16, 6, 9])
