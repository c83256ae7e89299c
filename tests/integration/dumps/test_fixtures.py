"""Files of format 1, which every later release must read."""

import json
import zlib

import numpy
import pytest
from elftools.elf.elffile import ELFFile
from numpy.testing import assert_array_equal

import interpose
from tests.bed import cann, hip, product
from tests.bed.cache import REPOSITORY
from tests.integration.dumps import tools
from tests.integration.dumps.tools import RAMP, offline
from tests.standins.hsa import twins

FIXTURES = REPOSITORY / "tests/fixtures/format-1"
HIP_DUMP, CANN_DUMP = FIXTURES / "hip-dump", FIXTURES / "cann-dump"


@pytest.fixture
def run(tmp_path):
    product.call("tar", "xf", FIXTURES / "run.tar.gz", "-C", tmp_path, check=True)
    return tmp_path / "run"


def cann_twin_name(path):
    with path.open("rb") as file:
        return f"{zlib.crc32(ELFFile(file).get_section_by_name('.text').data()):08x}.so"


def test_the_dumps_open_and_show():
    assert_array_equal(interpose.open(HIP_DUMP).array(3, after=True), 2 * numpy.arange(1024) + 1)
    assert_array_equal(interpose.open(CANN_DUMP).array("z", after=True), 3 * RAMP.reshape(4, 64))
    assert "arg0 = 1024" in offline("show", HIP_DUMP).stdout
    assert offline("show", CANN_DUMP, "--json").report["tiling"] == {"totalLength": 256, "tileNum": 4}


def test_the_dumps_replay(tmp_path):
    """The stand-ins find a twin by its code's hash, so today's twins are offered under the stored code's."""
    for_hip, for_cann = tools.on_hip(), tools.on_cann()
    [code] = twins.code_objects(hip.program(hip.SAXPY).read_bytes())
    stored = twins.library_name((HIP_DUMP / "code.hsaco").read_bytes())
    (tmp_path / stored).symlink_to(f"{for_hip['HSA_STANDIN_TWINS']}/{twins.library_name(code)}")
    stored = cann_twin_name(CANN_DUMP / "aicore_binary.o")
    (tmp_path / stored).symlink_to(f"{for_cann['NPU_TWINS']}/{cann_twin_name(cann.example()[1])}")
    [saxpy] = tools.replays(for_hip | {"HSA_STANDIN_TWINS": str(tmp_path)}, HIP_DUMP)
    [add] = tools.replays(for_cann | {"NPU_TWINS": str(tmp_path)}, CANN_DUMP)
    assert (saxpy.report["equal"], list(saxpy.buffers)) == (True, ["arg2", "arg3"])
    assert (add.report["equal"], list(add.buffers)) == (True, ["x", "y", "z"])


def test_the_run_opens_shows_and_traces(run):
    launches = [json.loads(line) for line in offline("trace", run, "--format", "jsonl").stdout.splitlines()]
    assert [(each["rank"], each["kernel"], each["grid"]) for each in launches] == [
        (0, "_Z5saxpyifPKfPf", [4, 1, 1]),
        (1, "add_custom_0", [8, 1, 1]),
    ]
    assert list(interpose.open(run).launches()) == launches
    assert "x=alloc1+0 y=alloc2+0 z=alloc3+0 tiling={totalLength=256, tileNum=4}" in offline("trace", run).stdout
    report = offline("show", run, "--json").report
    assert (report["launches"], len(report["dumps"]), report["crashes"]) == (2, 2, [])
    assert offline("diff", run, run, "--json").report["with_buffers"] == 2
    for dump, copy in zip(interpose.open(run).dumps(), (HIP_DUMP, CANN_DUMP), strict=True):
        assert offline("diff", dump.path, copy).status == 0


def test_a_dump_without_serials_shows_addresses_and_invents_no_numbers():
    address = product.manifest(HIP_DUMP)["pointers"][0]["address"]
    assert f"arg2 = {address}\n" in offline("show", HIP_DUMP).stdout


@pytest.mark.parametrize(("name", "has_memory"), [("graphs-as-events", False), ("graphs-in-a-log", True)])
def test_runs_with_graphs_open_whole(tmp_path, name, has_memory):
    product.call("tar", "xf", FIXTURES / f"{name}.tar.gz", "-C", tmp_path, check=True)
    run = interpose.open(tmp_path / "run")
    graphs = [launch["launches"] for launch in run.launches() if launch.get("launches")]
    assert [[each["name"] for each in graph] for graph in graphs] == [["scale", "add"]] * 3 + [["add_custom"]] * 2
    assert "  #0 scale grid=4x1x1 block=64x1x1" in offline("trace", tmp_path / "run").stdout
    report = offline("show", tmp_path / "run", "--json").report
    assert (report["launches"], [finding["launch"] for finding in report["findings"]]) == (11, [6])
    assert offline("diff", tmp_path / "run", tmp_path / "run").status == 0
    [dump] = run.dumps()
    assert dump.manifest["has_outputs"] == has_memory
    assert offline("show", dump.path).status == 0
