"""rocBLAS on HIP 7: assembly kernels that it loads from files, whose pointers are declared as plain numbers."""

import numpy
import pytest

import interpose
from tests.bed import product, rocm_clients
from tests.clients.rocm_runs import EVERY_CHECK, assert_replay_submits, buffer_at, geometry, run

ELEMENTS = 256 * 256


@pytest.fixture(scope="module")
def sgemm():
    return rocm_clients.sgemm()


@pytest.fixture(scope="module")
def bare(sgemm, tmp_path_factory):
    return run(sgemm, tmp_path_factory.mktemp("bare"))


def matrices(outcome):
    """What the dump holds behind each of the kernel's pointers."""
    (launch,), (dump,) = outcome.launches, outcome.dumps
    values = {each["name"]: int.from_bytes(bytes.fromhex(each["hex"]), "little") for each in launch["args"]}
    buffers = {name: buffer_at(product.manifest(dump), value) for name, value in values.items()}
    return {name: numpy.fromfile(dump / buffer["before"], "float32") for name, buffer in buffers.items() if buffer}


def test_the_trace_equals_the_packet_log(sgemm, bare, tmp_path):
    outcome = run(sgemm, tmp_path, "--trace", "--quiet")
    assert (outcome.stdout, outcome.stderr) == (bare.stdout, bare.stderr) == ("sgemm: done\n", "")
    assert geometry(outcome.packets) == geometry(bare.packets)
    outcome.assert_trace_equals_packets()
    (launch,) = outcome.launches
    assert launch["kernel"].startswith("Cijk_Ailk_Bljk_S")


def test_a_dump_holds_the_matrices_and_replays_without_rocblas(sgemm, bare, tmp_path):
    outcome = run(sgemm, tmp_path, "--dump", "Cijk_*")
    assert outcome.stdout == bare.stdout
    (dump,), (packet,) = outcome.dumps, outcome.packets
    assert product.manifest(dump)["left_out"] == []
    contents = {name: (values.size, set(values)) for name, values in matrices(outcome).items()}
    ones, zeros = (ELEMENTS, {1}), (ELEMENTS, {0})
    assert contents == {"AddressA": ones, "AddressB": ones, "AddressC": zeros, "AddressD": zeros}
    pointers = product.manifest(dump)["pointers"]
    assert {(each["dtype"], each["dtype_source"]) for each in pointers} == {("float32", "kernel name")}
    assert_replay_submits(dump, packet, tmp_path / "replay.jsonl")


def test_the_checks_report_nothing_about_a_correct_call(sgemm, bare, tmp_path):
    outcome = run(sgemm, tmp_path, "--quiet", *EVERY_CHECK)
    assert (outcome.stdout, outcome.stderr) == (bare.stdout, bare.stderr)
    assert geometry(outcome.packets) == geometry(bare.packets)


def test_a_nan_in_an_input_is_in_the_dump_and_is_not_blamed_on_the_kernel(sgemm, tmp_path):
    outcome = run(sgemm, tmp_path, "--dump", "Cijk_*", *EVERY_CHECK, arguments=["nan"])
    assert outcome.events("finding") == []
    places = {name: numpy.flatnonzero(numpy.isnan(values)).tolist() for name, values in matrices(outcome).items()}
    assert places == {"AddressA": [7], "AddressB": [], "AddressC": [], "AddressD": []}


def test_a_freed_matrix_is_named(sgemm, bare, tmp_path):
    outcome = run(sgemm, tmp_path, "--quiet", "--check", "pointers", arguments=["freed"])
    assert len(outcome.events("finding")) == 1
    assert outcome.stdout == bare.stdout
    (message,) = (line for line in outcome.messages if line.startswith("interpose: pointers: "))
    assert ": AddressA" in message
    assert f"({4 * ELEMENTS:,} bytes), freed at " in message


def test_kernel_files_for_other_devices_are_no_complaint():
    folder = rocm_clients.rocblas_kernels()
    served, unserved = (product.command("inspect", folder, "--target", each) for each in ("gfx90a:xnack-", "gfx600"))
    assert (served.returncode, served.stderr) == (0, "")
    assert unserved.returncode == 1
    (complaint,) = unserved.stderr.splitlines()
    assert complaint.startswith(f"interpose: {folder} has no code for gfx600, only for gfx")


def test_dtypes_come_from_value_types_where_these_mean_something():
    [binary] = interpose.inspect(
        next(rocm_clients.rocblas_kernels().glob("*_DD_Contraction_l_Ailk_Bljk_*Dijk_gfx90a.co"))
    )
    kernels = {kernel.name[:5]: kernel for kernel in binary.images[0].kernels}
    by_hand, generated = ({each.name: each.dtype for each in kernels[name].parameters} for name in ("DGEMM", "Cijk_"))
    assert [by_hand[name] for name in ("A", "alpha", "sizeA")] == ["float64", "float64", None]
    assert [generated[name] for name in ("AddressA", "Alpha")] == [None, None]
