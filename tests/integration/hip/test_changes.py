"""Swapping and scratch buffers beyond the launch forms: variables, refusals, lifetimes and typed arguments."""

import io
import shutil
import struct

from elftools.elf.elffile import ELFFile

from interpose import binaries
from interpose.runtimes.hip.machine_code import may_use_variables
from tests.bed import hip, product
from tests.bed.cache import REPOSITORY, check, tool
from tests.integration.binaries import samples
from tests.integration.hip.bench import ELEMENTS, built_in, code

EXAMPLE = REPOSITORY / "examples/hip/meminfo"


def test_the_example_prints_the_bad_indices(new_bench, tmp_path):
    shutil.copy(EXAMPLE / "bad_indices.py", tmp_path)
    shutil.copy(hip.code_object(EXAMPLE / "gather.hip", "-DLOG_BAD_INDICES"), tmp_path / "gather_logging.hsaco")
    outcome = new_bench.run([hip.program(EXAMPLE / "gather.hip")], "--hook", "bad_indices.py")
    assert outcome.lines == ["gather: the sum is 253, and should be 256"]
    printed = "array([(17,100),(130,-1),(255,4096)],dtype=[('position','<u4'),('index','<i4')])"
    assert printed in "".join(outcome.stderr.split())
    assert [finding["message"] for finding in outcome.events("finding")] == ["3 indices lie outside the table"]


def test_a_swapped_kernel_shares_the_applications_variables_and_misfits_are_refused(bench):
    outcome = bench.watched("launches misfits variables", config=built_in("swap", "FIXED"))
    # Each misfit would subtract 1. The bias is 5 and then 20, and the graph gets the application's own kernel.
    assert outcome.results == [("misfits", 7), ("variables", -25), ("captured-variables", -5), ("uses", 3 * 64)]
    outcome.assert_trace_equals_packets()
    reasons = [
        "retyped: parameter 1 is float at offset 8 in the new build, but int at offset 8 is passed",
        "widened: parameter 1 is long at offset 8 in the new build, but int at offset 8 is passed",
        "longer: the new build has 3 parameters and the application's has 2",
        "overloaded: overloaded fits 2 kernels in the new code",
        "unfed: launched unchanged: the new build takes one more pointer, and no hook appended one",
        "removed: the new code has no kernel named removed",
        "shorter: the new build has 2 parameters and the application's has 3",
        "add_bias: a graph cannot keep the new code's variables current (bias, bias_uses)",
    ]
    assert [reason in message for reason, message in zip(reasons, outcome.messages, strict=True)] == [True] * 8


def test_a_swapped_kernel_shares_the_variables_of_a_module(bench):
    outcome = bench.watched("resources variables", config=built_in("swap", "FIXED"))
    assert outcome.results == [("module-variables", -5), ("uses", 64)]


def test_a_swapped_kernel_shares_the_variables_of_a_library(mock_bench):
    outcome = mock_bench.watched("resources variables", config=built_in("swap", "FIXED"))
    assert outcome.results == [("module-variables", -5), ("uses", 64)] * 2


def test_a_librarys_variables_that_hip_7_2_cannot_locate_are_named_by_the_dump_and_stop_a_swap(new_bench):
    outcome = new_bench.watched(
        "resources library-variables", config=built_in("swap", "FIXED") + '[[hook]]\nuse = "dump"'
    )
    assert outcome.results == [("library-variables", 1)]
    assert "the runtime does not tell where the application's variables are (bias, bias_uses)" in outcome.stderr
    (lack,) = product.manifest(outcome.dumps[0])["left_out"]
    assert lack.startswith("the device variables bias, bias_uses: ")


def test_a_swap_of_only_some_launches_leaves_a_launch_on_two_devices_alone_on_hip_7(new_bench):
    outcome = new_bench.watched("state devices", config=built_in("swap", "FIXED") + "count = 6", gpus=2)
    assert ["sent" in launch for launch in outcome.launches] == [True] * 5 + [False] * 2
    assert "needs the same kernel and geometry on every device" in outcome.messages[0]


def test_code_that_reaches_no_variable_is_told_apart_on_each_family_of_devices(tmp_path):
    source = tmp_path / "reach.hip"
    source.write_text("""
        #define KERNEL extern "C" __attribute__((global)) void
        __attribute__((device)) int counter;
        __attribute__((device, noinline)) int through_a_call() { return counter; }
        KERNEL alone(int *out) { *out = 1; }
        KERNEL direct(int *out) { *out = counter; }
        KERNEL indirect(int *out) { *out = through_a_call(); }
    """)
    targets = ["gfx701", "gfx803", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx11-generic"]
    flags = ["-x", "hip", "-nogpuinc", "-nogpulib", "-O1", "--cuda-device-only"]
    check(tool("clang-22"), *flags, *(f"--offload-arch={each}" for each in targets), source, "-o", tmp_path / "out")
    verdicts = {
        image.target: [may_use_variables(image, name) for name in ("alone", "direct", "indirect")]
        for image in samples.images_in(tmp_path / "out")
    }
    assert verdicts == {target: [False, True, True] for target in targets}


REFUSALS = """
def attempts(launch):
    buffer = launch.allocate(8)
    yield "undeclared", lambda: launch.append_pointer(buffer)
    yield "null", lambda: launch.append_pointer(0)
    if "add_bias" in launch.kernel.name:
        for name in ("absent", "text", "other-target", "ascend", "managed", "larger"):
            yield name, lambda: launch.swap(name)
    else:
        launch.swap("meminfo")
        yield "elsewhere", lambda: launch.append_pointer(buffer, 32)
        launch.append_pointer(buffer)
        yield "second", lambda: launch.append_pointer(buffer)

@interpose.on_launch("add_bias", count=1)
@interpose.on_launch("bump", count=1)
def refused(launch):
    for name, attempt in attempts(launch):
        try:
            attempt()
        except interpose.Refused as error:
            launch.annotate(name, str(error))
    raise interpose.InputError("that was all")
"""


def test_changes_that_could_not_arrive_are_refused_and_the_original_goes_through(new_bench, tmp_path):
    fixed = code("FIXED").read_bytes()
    files = {
        "text": b"not code",
        "other-target": fixed.replace(b"amdhsa--gfx90a", b"amdhsa--gfx908"),
        "ascend": samples.ascend_file("*").read_bytes(),
        "managed": fixed.replace(b"bias_uses", b"u.managed"),
        "larger": with_variables_of(4 << 20, binaries.parse(fixed).images[0].data),
        "meminfo": code("MEMINFO").read_bytes(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    outcome = new_bench.watched("launches variables nested", hook=REFUSALS)
    assert outcome.results == [("variables", 25), ("captured-variables", 45), ("uses", 192), ("outer", 1), ("inner", 2)]
    assert not any("sent" in launch for launch in outcome.launches)
    reasons = {
        "undeclared": "hipLaunchKernel silently drops an argument that the kernel does not declare",
        "null": "cannot append 0x0",
        "absent": "No such file",
        "text": "not an offload bundle or a code object",
        "other-target": "it has code for gfx908, and none for this gfx90a",
        "ascend": "it is CANN code",
        "managed": "cannot share the application's __managed__ variables (u)",
        "larger": "is larger in the new code than in the application's",
        "elsewhere": "can have its added pointer at offset 24, not 32",
        "second": "already",
    }
    assert {name: reasons[name] in notes[0] for name, notes in outcome.notes.items()} == dict.fromkeys(reasons, True)


def with_variables_of(size, code_object):
    data = bytearray(code_object)
    for table in ELFFile(io.BytesIO(code_object)).iter_sections("SHT_SYMTAB"):
        for position, symbol in enumerate(table.iter_symbols()):
            if symbol.name.startswith("bias"):
                struct.pack_into("<Q", data, table["sh_offset"] + position * table["sh_entsize"] + 16, size)
    return data


LIFETIMES = """
seen = []

def alive(event):
    # The application's own allocations may have taken some of the addresses.
    return sum(bool(event.memory.ask_runtime(each)) and not event.memory.find(each) for each in set(seen))

@interpose.on_launch
def give(launch):
    launch.swap("{code}")
    buffer = launch.allocate({size})
    launch.annotate("fresh", not any(buffer.read()))
    launch.append_pointer(buffer)
    seen.append(buffer.address)
    launch.annotate("alive", alive(launch))
"""


def test_scratch_buffers_are_zeroed_used_again_and_freed(new_bench):
    # The hook never waits for a kernel. After twenty launches of one size, each asks for a size that no earlier fits.
    size = "64 if launch.index < 20 else 4096 * 3 ** (launch.index % 6) + launch.index"
    outcome = new_bench.watched("launches many", hook=LIFETIMES.format(code=code("MEMINFO"), size=size))
    assert outcome.results == [("many", 40)]
    assert len({packet["kernarg"][48:64] for packet in outcome.packets[:20]}) == 1
    assert outcome.notes["fresh"] == [True] * 40
    assert max(outcome.notes["alive"]) <= 9


def test_a_graphs_scratch_buffers_live_as_long_as_the_graph(bench):
    outcome = bench.watched("graphs reused captured", hook=LIFETIMES.format(code=code("MEMINFO"), size=64))
    # The hook sees each kernel as it is captured and as it runs, and gets the same buffer both times.
    # Four graphs of two kernels come and go. The last one is launched again after its source has been destroyed.
    assert outcome.notes["alive"] == [1, 2, 2, 2] * 4 + [1, 2, 3] + [3] * 6
    assert outcome.results == [("reused", 36), ("captured", 12)]


def test_a_kernel_that_the_application_loads_may_declare_the_pointer_itself(new_bench, tmp_path):
    (tmp_path / "fill").write_bytes(struct.pack("<I", 1))
    config = '[[hook]]\nuse = "meminfo"\noptions = { size = 32, fill = "../fill" }'
    instrumented = hip.code_object(hip.APPS / "module_kernels.hip", "-DMEMINFO")
    outcome = new_bench.watched([hip.program(hip.APPS / "module.cpp"), instrumented, "data", "extra"], config=config)
    ((count, untouched, *idle),) = outcome.meminfo
    assert (count, untouched, sorted(idle)) == (7, 0, list(range(ELEMENTS, 256)))


def test_arguments_get_types_from_the_symbol_and_fields_from_a_header(new_bench):
    config = f"""
        [[kernel]]
        match = "axpy"
        header = "{hip.APPS / "scenario_kernels.h"}"
        signature = "void (Axpy job)"
        [[hook]]
        use = "print"
    """
    hook = """
        @interpose.on_launch("number")
        def scalars(launch):
            launch.annotate("scalars", [argument.typed for argument in launch.args[:3]])
            launch.annotate("elements", str(launch.args[3].array().dtype))
            launch.args[1].typed = 1.5

        @interpose.on_launch("axpy")
        def fields(launch):
            job = launch.args["job"]
            launch.annotate("job", job.typed)
            launch.annotate("buffers", [buffer.address for buffer in job.buffers])
    """
    outcome = new_bench.watched(
        [hip.program(hip.APPS / "scenarios.hip"), "grid-3d", "struct"], hook=hook, config=config
    )
    assert outcome.results[0] == ("sum", sum(range(384)) + 384 * 300.5)
    assert (outcome.notes["scalars"], outcome.notes["elements"]) == ([[-1, 0.5, 300]], ["float32"])
    submitted = struct.unpack_from("<b7xQQfi", bytes.fromhex(outcome.packets[1]["kernarg"]))
    assert outcome.notes["job"] == [dict(zip(["tag", "x", "y", "a", "n"], submitted, strict=True))]
    assert outcome.notes["buffers"] == [list(submitted[1:3])]
    assert "n=256" in outcome.stderr
