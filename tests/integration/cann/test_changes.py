"""Edited arguments and swapped kernels, in every launch form."""

import struct

import pytest

from tests.bed import cann
from tests.integration.cann.expected import CORRECT, TILING, has_inline_tiling, recorded_words
from tests.standins.cann.device_elf import Kernel


def swap(code):
    return f'trace = true\n[[hook]]\nuse = "swap"\noptions = {{ code = "{code}" }}'


@pytest.mark.parametrize("core", ["aiv", "mix"])
def test_edits_reach_the_device(either, core):
    hook = """
        @interpose.on_launch
        def _(launch):
            x, y, _, _, tiling = launch.args
            y.value = x.value
            if tiling.host_data:
                tiling.host_data = (100).to_bytes(4, "little")
            else:
                tiling.write((100).to_bytes(4, "little"))
            yield
            launch.annotate("sums", launch.args[2].array("float32")[98:102].tolist())
    """
    calls, is_mix = cann.launch_calls(either.layout), core == "mix"
    program = cann.scenario_list(cann.add_kernel(core=core, parameters=True), [f"{c} {'mix' * is_mix}" for c in calls])
    result = either.preload(program, config="trace = true", hook=hook)
    assert (result.notes["sums"], result.stderr) == ([[196, 198, -100, -101]] * len(calls), "")
    for call, launch, task in zip(calls, result.launches, either.tasks, strict=True):
        x, y, z, workspace, _ = recorded_words(launch)
        assert x != y
        assert cann.words(task)[is_mix:][:4] == recorded_words(launch["sent"])[:4] == [x, x, z, workspace], call
        assert not has_inline_tiling(call) or cann.words(task)[-1] == TILING - 156, call


def test_a_word_that_the_runtime_fills_cannot_be_assigned_and_a_skip_reaches_nothing(npu):
    hook = """
        @interpose.on_launch
        def _(launch):
            for argument in (launch.args[4], *launch.hidden):
                try:
                    argument.value = 1
                except interpose.Refused as error:
                    launch.annotate("refusal", str(error))
            launch.skip()
    """
    result = npu.preload([cann.scenarios(), cann.add_kernel(), "aclrtLaunchKernelWithConfig"], hook=hook)
    assert [refusal.partition(";")[0] for refusal in result.notes["refusal"]] == [
        f"the runtime fills in the word at offset {offset}" for offset in (32, 40)
    ]
    assert (result.stdout, npu.tasks) == ("1 of 256 sums are correct\n", [])


@pytest.mark.parametrize("core", ["aiv", "mix"])
def test_a_fixed_kernel_replaces_a_faulty_one(either, core):
    faulty, fixed = (cann.add_kernel(*flags, core=core, parameters=True) for flags in (["-DSUBTRACT"], []))
    lines = [f"{call} {'mix' * (core == 'mix')}" for call in cann.launch_calls(either.layout)]
    lines += [f"{line} device=1" for line in lines[2:6]]
    program = cann.scenario_list(faulty, lines)
    assert CORRECT not in either.bare(program).stdout
    result = either.preload(program, config=swap(fixed))
    assert (result.stdout, result.stderr) == (CORRECT * len(lines), "")
    for launch, task in zip(result.launches, either.tasks, strict=True):
        assert launch["sent"]["code_hash"] != launch["code_hash"]
        assert (task["kernel"], task["blocks"]) == ("add_custom_0", 8)
        assert cann.words(task)[core == "mix" :][:4] == recorded_words(launch)[:4]


def test_a_stubs_kernel_is_swapped_and_so_is_an_operators_whose_hash_changed(npu):
    config = f'[[hook]]\nuse = "meminfo"\noptions = {{ size = 8, code = "{cann.stub_kernel(flags=("-DMEMINFO",))}" }}'
    result = npu.preload([cann.stub_program("acl")], config=config)
    assert (result.stdout, result.stderr) == (CORRECT, "")
    assert [path.read_bytes() for path in result.folder.glob("*/meminfo/*")] == [struct.pack("<Q", 8)]

    old, new = (cann.kernel_file(None, *(Kernel(f"Add_{digit * 32}", key) for key in (1, 2))) for digit in "ab")
    npu.preload([cann.scenarios(), old, "rtKernelLaunchWithHandleV2", "key=2"], config=swap(new))
    assert [task["kernel"] for task in npu.tasks] == [f"Add_{'b' * 32}_2"]


def test_a_swap_works_again_after_a_device_reset(either):
    result = either.preload(cann.python_program(cann.add_kernel("-DSUBTRACT"), "reset"), config=swap(cann.add_kernel()))
    assert (result.stdout, result.stderr) == ("sums 2 4 6 8\ndevice 107002\n" * 2, "")


def test_a_build_that_does_not_fit_is_refused_and_the_original_runs(npu):
    roles = ("input", "output", "output", "workspace", ("tiling", 16))
    builds = {
        "has no kernel named add_custom_0": cann.kernel_file(None, "other"),
        "takes a sync address": cann.add_kernel(core="mix"),
        "parameter 1 differs": cann.kernel_file(None, Kernel("add_custom", 0, 40, roles=roles)),
        "only one trailing pointer": cann.kernel_file(None, Kernel("add_custom", 0, 56)),
        "no hook appended one": cann.add_kernel("-DMEMINFO=5"),
        "cannot swap in": cann.APPS / "app.h",
    }
    hook = f"""
        builds = iter({list(map(str, builds.values()))})

        @interpose.on_launch
        def _(launch):
            try:
                launch.swap(next(builds))
            except interpose.Refused as error:
                print(error)
    """
    result = npu.preload(
        cann.scenario_list(cann.add_kernel(), ["aclrtLaunchKernelWithHostArgs"] * len(builds)), hook=hook
    )
    assert result.stdout == CORRECT * len(builds)
    for line, cause in zip(result.stderr.splitlines(), builds, strict=True):
        assert cause in line


def test_another_number_of_blocks_reaches_the_device(either):
    hook = """
        @interpose.on_launch
        def _(launch):
            launch.grid = 3
    """
    calls = cann.launch_calls(either.layout)
    result = either.preload(cann.scenario_list(cann.add_kernel(parameters=True), calls), hook=hook)
    assert [task["blocks"] for task in either.tasks] == [8 if call == "rtLaunch" else 3 for call in calls]
    assert "the geometry of rtLaunch was given by an earlier call" in result.stderr
