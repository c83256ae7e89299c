"""llama.cpp's llama-bench on HIP 7: templated kernels from a library of 1.2 GB, rocBLAS through hipBLAS, and graphs."""

import json
from collections import Counter

import pytest

from tests.bed import product, rocm_clients
from tests.clients.rocm_runs import EVERY_CHECK, assert_replay_submits, geometry, run
from tests.integration.hip.bench import as_run

TIMINGS = ("test_time", "avg_", "stddev_", "samples_")


@pytest.fixture(scope="module")
def llama():
    return rocm_clients.llama()


@pytest.fixture(scope="module")
def bare(llama, tmp_path_factory):
    return run_bench(llama, tmp_path_factory.mktemp("bare"))


def run_bench(llama, folder, *flags, arguments=(), **options):
    return run(llama, folder, *flags, arguments=["-o", "jsonl", *arguments], **options)


def assert_undisturbed(outcome, bare):
    def without_timings(lines):
        return [
            {key: value for key, value in json.loads(line).items() if not key.startswith(TIMINGS)} for line in lines
        ]

    assert len(bare.lines) == 2
    assert without_timings(outcome.lines) == without_timings(bare.lines)
    assert outcome.stderr == bare.stderr
    assert geometry(outcome.packets) == geometry(bare.packets)


def graph_launches(outcome):
    return [launch for launch in outcome.launches if "launches" in launch]


def test_the_trace_equals_the_packet_log(llama, bare, tmp_path):
    outcome = run_bench(llama, tmp_path, "--trace", "--quiet")
    assert_undisturbed(outcome, bare)
    outcome.assert_trace_equals_packets()
    assert graph_launches(outcome)
    assert all(launch["args"] for launch in as_run(outcome.launches))
    kernels = {packet["kernel"] for packet in outcome.packets}
    assert any(kernel.startswith("Cijk_") for kernel in kernels)
    assert any("rms_norm_f32" in kernel for kernel in kernels)


def test_graphs_that_are_captured_again_and_updated_are_followed(llama, tmp_path):
    # Past 256 tokens the attention kernels get a longer cache, so llama.cpp updates its executable graph.
    outcome = run_bench(llama, tmp_path, "--trace", arguments=["-n", "270"])
    outcome.assert_trace_equals_packets()
    longest = graph_launches(outcome)[-260:]
    assert len({str([kernel["args"] for kernel in graph["launches"]]) for graph in longest}) > 1
    assert f"interpose: {len(outcome.packets):,} launches of " in outcome.stderr


def test_a_kernel_of_the_tenth_token_is_dumped_and_counts_equal_the_packet_log(llama, tmp_path):
    tokens = ["-n", "16"]  # they come last
    traced = run_bench(llama, tmp_path, "--trace", "--quiet", arguments=tokens)
    # Each token has the same number of these, whether it runs in a graph or, as the first ones do, without.
    last_token = [each["kernel"] for each in graph_launches(traced)[-1]["launches"]]
    kernel = next(name for name in last_token if "rms_norm" in name)
    per_token = last_token.count(kernel)
    before_tenth = sum(packet["kernel"] == kernel for packet in traced.packets) - (16 - 9) * per_token

    (tmp_path / "dumped").mkdir()
    flags = ("--quiet", "--dump", kernel, "--skip", str(before_tenth))
    outcome = run_bench(llama, tmp_path / "dumped", *flags, arguments=tokens)
    assert geometry(outcome.packets) == geometry(traced.packets)
    (dump,) = outcome.dumps
    manifest = product.manifest(dump)
    assert (manifest["graph_launch"], manifest["left_out"]) == (graph_launches(traced)[9 - 16]["index"], [])
    packet = [each for each in outcome.packets if each["kernel"] == kernel][before_tenth]
    assert_replay_submits(dump, packet, tmp_path / "replay.jsonl")
    counted = Counter()
    for each in json.loads(product.command("show", outcome.folder, "--json").stdout)["kernels"]:
        counted[each["kernel"]] += each["launches"]
    assert counted == Counter(packet["kernel"] for packet in outcome.packets)


def test_without_graphs_the_same_kernels_are_traced(llama, bare, tmp_path):
    outcome = run_bench(llama, tmp_path, "--trace", "--quiet", env={"GGML_CUDA_DISABLE_GRAPHS": "1"})
    assert_undisturbed(outcome, bare)
    outcome.assert_trace_equals_packets()
    assert graph_launches(outcome) == []


def test_every_kernel_is_dumped_and_attention_replays(llama, bare, tmp_path):
    outcome = run_bench(llama, tmp_path, "--trace", "--quiet", "--dump", "*")
    assert_undisturbed(outcome, bare)
    launches = as_run(outcome.launches)
    first_packets = {}
    for launch, packet in zip(launches, outcome.packets, strict=True):
        first_packets.setdefault(launch["kernel"], packet)
    complete = {
        manifest["kernel"]: dump for dump in outcome.dumps if not (manifest := product.manifest(dump))["left_out"]
    }
    assert complete.keys() == first_packets.keys()

    kernel = next(kernel for kernel in complete if "flash_attn_ext" in kernel)
    assert_replay_submits(complete[kernel], first_packets[kernel], tmp_path / "replay.jsonl")


def test_the_checks_report_nothing(llama, bare, tmp_path):
    assert_undisturbed(run_bench(llama, tmp_path, "--quiet", *EVERY_CHECK), bare)
