"""An appended pointer, by the bytes that reach the device."""

import json
import random
import struct

import pytest

from tests.bed import cann
from tests.integration.cann.expected import (
    CORRECT,
    MEMINFO_RECORD,
    TILING,
    has_device_arguments,
    has_handle,
    has_inline_tiling,
    multiples,
    recorded_words,
)
from tests.standins.cann.device_elf import Kernel

# It does not wait, so whatever we hand the runtime has to outlast the hook.
APPEND = """
    @interpose.on_launch("add_custom")
    def _(launch):
        buffer = launch.allocate(64)
        launch.annotate("appended", [buffer.address, launch.append_pointer(buffer, {offset})])
"""
APPEND_AND_READ = f"""{APPEND}        yield
        launch.annotate("written", bytes(buffer.read(0, 24)).hex())
"""
ROOMY = Kernel("add_custom", 0, 1 << 16)  # it could read a pointer anywhere
POINTER = 0x1122334455667788
APPEND_CONSTANT = f"""
    @interpose.on_launch
    def _(launch):
        launch.annotate("offset", launch.append_pointer({POINTER}))
"""


def appendable_calls(layout):
    return [call for call in cann.launch_calls(layout) if "ArgsArray" not in call]


def append(machine, program, offset=None, hook=APPEND, **options):
    result = machine.preload(program, config="trace = true", hook=hook.format(offset=offset), **options)
    changed = [launch for launch in result.launches if "sent" in launch]
    tasks = [task for task in machine.tasks if task["kernel"] == "add_custom_0"]
    return result, zip(changed, tasks, result.notes["appended"], strict=True)


@pytest.mark.parametrize("core", ["aiv", "mix"])
def test_every_call(either, core):
    calls, is_mix = appendable_calls(either.layout), core == "mix"
    program = cann.scenario_list(cann.add_kernel("-DMEMINFO=5", core=core), [f"{c} {'mix' * is_mix}" for c in calls])
    # One launch is left alone, to show the words that the runtime itself adds to a handle.
    program += ["+", cann.kernel_file(None, Kernel("other", core=core)), "aclrtLaunchKernelWithConfig"]
    result, launches = append(either, program, hook=APPEND_AND_READ)
    alone = cann.words(either.tasks[-1])
    sync = alone[:is_mix]
    assert (result.stdout.count(CORRECT), result.stderr) == (len(calls), "")
    assert result.notes["written"] == [MEMINFO_RECORD.hex()] * len(calls)
    for call, (launch, task, (pointer, offset)) in zip(calls, launches, strict=True):
        overflow = alone[-2:-1] * has_handle(call)
        *tensors, tiling = recorded_words(launch)
        if has_inline_tiling(call):
            tiling = task["address"] + 8 * (6 + len(sync) + len(overflow))
        inline = [TILING] * has_inline_tiling(call)
        assert cann.words(task) == [*sync, *tensors, tiling, pointer, *overflow, *inline], call
        assert launch["sent"]["args"][5] == {
            "offset": offset,
            "size": 8,
            "hex": struct.pack("<Q", pointer).hex(),
            "name": "meminfo",
        }
        assert (offset, task["device_args"]) == (40 + 8 * is_mix, has_device_arguments(call)), call


def test_host_inputs_with_and_without_tiling(npu):
    calls = ["rtKernelLaunchWithHandleV2", "rtLaunchKernelByFuncHandle", "aclrtLaunchKernelWithHostArgs"]
    lines = [f"{call} host-input {where}" for call in calls for where in ("", "device-tiling")]
    lines.append("rtKernelLaunchWithFlagV2 device-tiling")
    result, launches = append(npu, cann.scenario_list(cann.add_kernel("-DMEMINFO=5"), lines))
    assert (result.stdout, result.stderr) == (CORRECT * len(lines), "")
    for line, (launch, task, (pointer, _)) in zip(lines, launches, strict=True):
        block, words = bytes.fromhex(task["args"]), cann.words(task)
        patched = {1: multiples(2)} if "host-input" in line else {}
        patched |= {} if "device-tiling" in line else {4: struct.pack("<Q", TILING)}
        for slot, given in enumerate(recorded_words(launch)):
            if slot in patched:
                assert block[words[slot] - task["address"] :].startswith(patched[slot]), line
            else:
                assert words[slot] == given, line
        assert (words[5], len(block)) == (pointer, 48 + sum(map(len, patched.values()))), line


def test_copies_of_device_arguments_last_until_their_kernels_end(npu):
    lines = ["aclrtLaunchKernel repeat=20", "rtKernelLaunchWithHandleV2 device-args repeat=20"]
    result, launches = append(npu, cann.scenario_list(cann.add_kernel("-DMEMINFO=5"), lines))
    assert result.stdout == CORRECT * 2
    for launch, task, (pointer, _) in launches:  # the stand-in reads such arguments when the kernel starts
        assert cann.words(task) == [*recorded_words(launch), pointer]
    assert len({task["address"] for task in npu.tasks}) <= 4


def test_device_arguments_are_taken_as_they_are_now(npu):
    program = cann.python_program(cann.add_kernel("-DMEMINFO=5"), "arguments_written_on_the_device")
    result, [(_, task, (pointer, _))] = append(npu, program)
    assert result.stdout == "sums 2 4 6 8\n"
    assert cann.words(task)[3::2] == [0, pointer]


def test_the_applications_handle_is_left_alone(either):
    either.preload(cann.python_program(cann.kernel_file(None, "add_custom"), "handle_twice"), hook=APPEND_CONSTANT)
    assert [cann.words(task)[:-1] for task in either.tasks] == [[1, 2, POINTER], [7, 2, POINTER]]


@pytest.mark.parametrize(("soc", "slot"), [("Ascend910B1", 5), ("Ascend310P3", 6)])
def test_only_a_310p_has_its_overflow_slot_first(npu, soc, slot):
    lines = ["rtKernelLaunchWithHandleV2 overflow", "aclrtLaunchKernelWithHostArgs overflow"]
    result, launches = append(npu, cann.scenario_list(cann.add_kernel(f"-DMEMINFO={slot}"), lines), soc=soc)
    assert result.stdout == CORRECT * 2
    for launch, task, (pointer, offset) in launches:
        overflow = int.from_bytes(bytes.fromhex(launch["hidden"][0]["hex"]), "little")
        middle = [pointer, overflow] if slot == 5 else [overflow, pointer]
        assert (cann.words(task)[4:], offset) == ([task["address"] + 56, *middle, TILING], 8 * slot)


def test_an_operators_overflow_slot_is_passed_over_also_with_tiling_on_the_device(npu):
    program = cann.scenario_list(cann.add_kernel("-DMEMINFO=5"), ["rtKernelLaunch overflow"] * 2)
    result, launches = append(npu, program, hook=APPEND_AND_READ)
    assert (result.notes["written"], result.stderr) == ([MEMINFO_RECORD.hex()] * 2, "")
    for launch, task, (pointer, _) in launches:
        assert task["args"][80:] == struct.pack("<Q", pointer).hex() + launch["hidden"][0]["hex"]


@pytest.mark.parametrize(("size", "advice", "offset"), [(48, "set offset = 40", 40), (40, "with offset = 48", 48)])
def test_a_place_that_the_kernel_cannot_read_is_refused_and_can_be_overridden(npu, size, advice, offset):
    program = cann.scenario_list(cann.kernel_file(None, Kernel("add_custom", 0, size)), ["rtKernelLaunch overflow"] * 2)
    [warning] = npu.preload(program, hook=APPEND.format(offset=None)).stderr.splitlines()
    assert f"the pointer's place is offset 48, but the kernel declares {size} argument bytes" in warning
    assert (advice in warning, [len(cann.words(task)) for task in npu.tasks]) == (True, [6, 6])
    _, launches = append(npu, program, offset=offset)
    assert [cann.words(task)[offset // 8] == pointer for _, task, (pointer, _) in launches] == [True] * 2


def random_block(generator):
    slots, pieces = generator.randint(2, 8), generator.randint(0, 3)
    size, patches = 8 * slots + generator.choice([0, 0, 4]), []
    for slot in generator.sample(range(slots), min(pieces, slots)):
        patches.append((8 * slot, size))
        size += generator.randint(1, 20)
    generator.shuffle(patches)
    tiling = patches.pop() if patches and generator.random() < 0.5 else None
    return {"size": size, "tiling": tiling, "inputs": patches}


def test_awkward_blocks_keep_their_parameters_and_data(either):
    """The first three are the layouts that MindStudio's ExpandArgs corrupts."""
    blocks = [
        {"size": 72, "inputs": [(8, 56), (16, 40)]},
        {"size": 60, "inputs": [(8, 44)]},
        {"size": 72, "tiling": (16, 40), "inputs": [(32, 56)]},
        {"size": 9},
        *(random_block(random.Random(seed)) for seed in range(60)),
    ]
    program = cann.python_program(cann.kernel_file(None, ROOMY), "blocks", json.dumps(blocks))
    result = either.preload(program, hook=APPEND_CONSTANT)
    reports = map(json.loads, result.stdout.splitlines())
    for block, task, offset, report in zip(blocks, either.tasks, result.notes["offset"], reports, strict=True):
        sent, original = bytes.fromhex(task["args"]), bytearray(range(block["size"]))
        patches = [*filter(None, [block.get("tiling")]), *block.get("inputs", ())]
        starts = sorted([*(data for _, data in patches), block["size"]])
        assert offset % 8 == 0, block
        assert sent[offset : offset + 8] == struct.pack("<Q", POINTER), block
        for slot, start in patches:
            original[slot : slot + 8] = sent[slot : slot + 8]
            at = int.from_bytes(sent[slot : slot + 8], "little") - task["address"]
            assert sent[at:].startswith(original[start : starts[starts.index(start) + 1]]), block
        # A lone word after the tiling pointer is the overflow slot, which MindStudio also moves.
        has_overflow_slot = block.get("tiling") and block["tiling"][0] + 16 == starts[0]
        kept = offset if has_overflow_slot else starts[0]
        assert (sent[:kept], kept >= starts[0] - 8) == (original[:kept], True), block
        assert report == {"status": 0, "structs_intact": True, "data": original.hex()}, block


def test_refusals_leave_the_launch_as_it_was(npu):
    hook = """
        @interpose.on_launch
        def _(launch):
            for pointer, offset in [(0, None), (8, 12), (8, 1 << 21), (8, None)]:
                try:
                    launch.append_pointer(pointer, offset)
                except interpose.Refused as error:
                    launch.annotate("refusal", str(error))
    """
    program = cann.python_program(cann.kernel_file(None, "add_custom"), "blocks", json.dumps([{"size": 1 << 20}]))
    refusals = npu.preload(program, hook=hook).notes["refusal"]
    for refusal, cause in zip(refusals, ["null", "multiple of 8", "past the parameters", "limit of 1"], strict=True):
        assert cause in refusal
    assert bytes.fromhex(npu.tasks[0]["args"]) == bytes(range(256)) * 4096


def test_calls_that_could_not_deliver_the_pointer_refuse_it(npu):
    program = [cann.scenarios(), cann.add_kernel(parameters=True), "aclrtLaunchKernelWithArgsArray"]
    result = npu.preload(program, hook=APPEND_CONSTANT)
    assert "silently drops an argument" in result.stderr
    assert (result.stdout, len(cann.words(npu.tasks[0]))) == (CORRECT, 5)

    result = npu.preload(cann.python_program(cann.kernel_file(None, ROOMY), "staged", "2624"), hook=APPEND_CONSTANT)
    assert "launched unchanged: rtLaunch takes at most 2624 bytes" in result.stderr
    assert (result.stdout, npu.tasks[0]["args"]) == ("0 0 0\n", "00" * 2624)


@pytest.mark.parametrize(
    ("variant", "leading", "soc"),
    [
        (["acl", "print", "mix"], ["log", "ffts"], None),
        (["rt", "paired", "mix"], ["ffts"], None),
        (["rt", "paired"], [], "Ascend310P3"),
    ],
)
def test_generated_stubs(either, variant, leading, soc):
    program = [cann.stub_program(*variant, flags=("-DMEMINFO",))]
    result, launches = append(either, program, hook=APPEND_AND_READ, soc=soc)
    assert (result.stdout, result.stderr) == (CORRECT, "")
    for launch, task, (pointer, offset) in launches:
        assert [slot["name"] for slot in launch["hidden"]] == [*leading, "overflow"]
        slots = sorted(launch["args"] + launch["hidden"], key=lambda slot: slot["offset"])
        assert task["args"] == "".join(slot["hex"] for slot in slots) + struct.pack("<Q", pointer).hex()
        assert (offset, recorded_words(launch)[3]) == (8 * len(slots), TILING)
    blocks = [5, 3] if "paired" in variant else [8]
    assert result.notes["written"] == [struct.pack("<3Q", count, 0, 0).hex() for count in blocks]
    assert [task["block_offset"] for task in either.tasks] == [0, 5][: len(blocks)]


@pytest.mark.parametrize("count", [1023, 1025])
def test_no_host_input_is_lost_from_a_launch_that_has_more_than_the_log_keeps(npu, count):
    inputs = [(8 * slot, 8 * count) for slot in range(count)]
    blocks = json.dumps([{"size": 8 * count + 8, "inputs": inputs}])
    kernel = cann.kernel_file(None, ROOMY)
    result = npu.preload(cann.python_program(kernel, "blocks", blocks), hook=APPEND_CONSTANT)
    [task], is_changed = npu.tasks, count < 1024
    assert cann.words(task)[:count] == [task["address"] + 8 * (count + is_changed)] * count
    assert ("host inputs, so it cannot be changed" in result.stderr) != is_changed
