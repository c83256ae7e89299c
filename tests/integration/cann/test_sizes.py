"""Exact buffer sizes, in a 4 GiB pool where the allocation's end says nothing."""

import json

import interpose
from tests.bed import cann, product
from tests.integration.cann.expected import CORRECT, MEMINFO_RECORD, TILING_STRUCT, has_device_arguments, multiples
from tests.standins.cann.device_elf import Kernel

NOTE_BUFFERS = """
    @interpose.on_launch
    def _(launch):
        buffers = [buffer for argument in launch.args[:4] for buffer in argument.buffers]
        launch.annotate("buffers", [[buffer.size, buffer.size_source, buffer.shape] for buffer in buffers])
        launch.annotate("roles", [argument.slot.kind for argument in launch.args])
"""
DUMP = 'max_buffer = 2048\n[[hook]]\nuse = "dump"\ncount = "all"\n'
CALLS = ["rtKernelLaunchWithHandleV2", "aclrtLaunchKernelWithConfig", "aclrtLaunchKernelV2"]


def look(machine, kernel, lines, config=""):
    program = cann.scenario_list(kernel, [f"{line} pool" for line in lines])
    return machine.preload(program, hook=NOTE_BUFFERS, config=DUMP + config)


def input_sizes(result):
    return [json.loads((dump / "kernel_config.bin").read_bytes())["input_size"] for dump in result.dumps]


def test_size_words_serve_one_launch_only(either):
    lines = [f"{call} mix size-words" for call in CALLS] + [f"{CALLS[0]} mix"]
    result = look(either, cann.add_kernel(core="mix"), lines)
    assert result.stdout == CORRECT * len(lines)
    *exact, inexact = result.notes["buffers"]
    assert exact == [[[size, "size_words", None] for size in (1024, 1024, 1024, 512)]] * len(CALLS)
    assert [(size > 1 << 31, source) for size, source, _ in inexact] == [(True, "allocation")] * 4
    assert input_sizes(result) == ["1024;1024;1024;512"] * len(CALLS) + ["2048;2048;2048;2048"]
    sources = [{pointer["size_source"] for pointer in product.manifest(dump)["pointers"]} for dump in result.dumps]
    assert (sources[0], sources[-1]) == ({"size_words"}, {"allocation"})


def test_size_words_give_roles_where_the_binary_has_none(npu):
    result = look(
        npu, cann.kernel_file(None, Kernel("add_custom", metadata=False)), [f"{CALLS[0]} size-words null-input"]
    )
    assert result.notes["roles"] == [["tensor", "tensor", "tensor", "workspace", "tiling"]]
    assert input_sizes(result) == ["1024;0;1024;512"]


def test_the_dfx_ring_gives_sizes_and_shapes_to_its_own_launch(either):
    lines = [f"{call} dfx-ring" for call in CALLS] + [f"{CALLS[0]} tiling=16"]
    result = look(either, cann.add_kernel(), lines)
    *exact, inexact = result.notes["buffers"]
    assert exact == [[*[[1024, "dfx_ring", [16, 16]]] * 3, [512, "dfx_ring", None]]] * len(CALLS)
    assert {source for _, source, _ in inexact} == {"allocation"}
    assert result.notes["roles"][0] == ["input", "input", "output", "workspace", "tiling"]
    assert interpose.open(result.dumps[0]).array(1, "float32")[1, :2].tolist() == [32, 34]


def test_a_vendors_kernel_with_the_dfx_ring(npu):
    result = look(npu, cann.vendor_kernel(), ["aclrtLaunchKernelWithHostArgs key=1 inputs=2 tiling=56 dfx-ring"])
    assert result.notes["buffers"] == [[[1024, "dfx_ring", [16, 16]]] * 4]
    assert input_sizes(result) == ["1024;1024;1024;1024;1024;512"]


def test_a_static_kernels_records_and_the_users_expression_which_wins(npu):
    roles = (("input", 1024, 2, 4, 64), ("input", 512, 1, 128), ("output", 1024, 1, 256), ("workspace", 96))
    kernel = cann.kernel_file(None, Kernel("add_custom", 0, 40, roles=roles))
    config = f'[[kernel]]\nmatch = "*"\n{TILING_STRUCT}\nargs.2 = {{ size = "tiling.totalLength * 2" }}'
    result = look(npu, kernel, [CALLS[0]], config)
    assert result.notes["buffers"] == [
        [[1024, "dfx", [4, 64]], [512, "dfx", [128]], [512, "expression", [256]], [96, "dfx", None]]
    ]
    assert input_sizes(result) == ["1024;512;512;96"]


def test_tensor_lists(npu):
    lines = [f"{call} list {source}" for call in CALLS for source in ("size-words", "dfx-ring")]
    result = look(npu, cann.add_kernel(), lines)
    assert result.stdout == CORRECT * len(lines)
    for line, buffers, path in zip(lines, result.notes["buffers"], result.dumps, strict=True):
        source = "size_words" if "size-words" in line else "shape"
        if not has_device_arguments(line.split()[0]):  # a list on the device is followed like any table of pointers
            assert buffers[:2] == [[1024, source, [256]]] * 2, line
        saved = [(path / region["before"]).read_bytes() for region in product.manifest(path)["buffers"]]
        assert {multiples(1), multiples(2)} <= {data[:1024] for data in saved}, line


def test_a_pypto_workspace_formula(npu):
    """Its printed form, then the same in JSON: 16 rows less 6 valid, at most 8, times 16 columns of 4 bytes."""
    printed = "((RUNTIME_GetViewValidShapeDim(RUNTIME_GetInputShapeDim(ARG_x,0),6,8)*RUNTIME_GetInputShapeDim(2,1))*4)"
    rows = [2, 16, [1, "RUNTIME_GetInputShapeDim"], [1, "ARG_x"], [0, 0]]
    valid = [2, 16, [1, "RUNTIME_GetViewValidShapeDim"], rows, [0, 6], [0, 8]]
    as_json = json.dumps([2, 5, [2, 5, valid, [2, 16, [1, "RUNTIME_GetInputShapeDim"], [0, 2], [0, 1]]], [0, 4]])
    config = f"""
        [[hook]]
        use = "meminfo"
        options = {{ size = '{as_json}' }}
        [[kernel]]
        match = "*"
        symbols = {{ ARG_x = 0 }}
        args.3 = {{ size = "{printed} / 2" }}
    """
    result = look(npu, cann.add_kernel("-DMEMINFO=5"), [f"{CALLS[0]} dfx-ring"], config)
    assert result.notes["buffers"][0][3] == [256, "expression", None]
    assert [path.read_bytes() for path in result.folder.glob("*/meminfo/*")] == [MEMINFO_RECORD.ljust(512, b"\0")]
