"""Each way to get code, memory or one of the runtime's functions."""

from interpose import binaries
from tests.integration.hip import call_table
from tests.integration.hip.bench import NEW, OLD, READER, code

MEMORY = """
@interpose.on_launch
def locate(launch):
    allocation = launch.memory.find(launch.args[1].value, freed=True)
    launch.annotate("found", [allocation.address, allocation.size, allocation.freed])

@interpose.on_free
@interpose.on_allocate
def called(event):
    print("called", event.call)
"""


def code_hashes(outcome):
    """For each launch, 1 if we say that it ran the build that adds, and -1 for the one that subtracts."""
    signs = {binaries.inspect(code(build))[0].images[0].code_hash: sign for build, sign in [(None, 1), ("FIXED", -1)]}
    return [signs.get(launch["code_hash"]) for launch in outcome.launches]


def test_each_load_leads_to_its_own_code(bench):
    outcome = bench.undisturbed("resources modules probes" + " libraries" * (bench.version == NEW))
    assert code_hashes(outcome) == [result for name, result in outcome.results if name.startswith("hip")]
    assert outcome.messages == []


def test_a_librarys_module_and_a_kernels_function_lead_to_the_librarys_code(mock_bench):
    outcome = mock_bench.undisturbed("resources library-aliases")
    assert code_hashes(outcome) == [result for _, result in outcome.results] == [1, -1]
    assert outcome.messages == []


def test_a_handle_that_comes_again_means_the_new_code(bench):
    outcome = bench.watched("resources reused-handle", latency=0)
    assert outcome.lines == ["a handle came again"]
    assert code_hashes(outcome) == [{1: 1, 2: -1}[step] for step in outcome.steps]


def test_functions_from_the_runtimes_own_lookups_are_intercepted(new_bench):
    outcome = new_bench.undisturbed("resources lookups")
    calls = ["hipModuleLaunchKernel", "hipLaunchKernel", "hipModuleLaunchKernel", "hipLaunchKernel_spt"]
    assert [launch["call"] for launch in outcome.launches] == calls
    assert outcome.notes["launch"] == [[[0], [1]], [[1], [2]]] * 2


def test_each_allocation_is_known_from_its_call_to_its_release(every_bench):
    # HIP 5.2 has no virtual memory, and fails on its own with the other two.
    scenarios = (
        "allocations " + "mappings pool-pointer external-memory " * (every_bench.version != OLD) + "share-handle"
    )
    outcome = every_bench.undisturbed(f"resources {scenarios}", hook=READER + MEMORY)
    lines = [line.split() for line in outcome.stderr.splitlines()]
    made = [(int(line[2], 16), int(line[3])) for line in lines if line[0] == "memory"]
    assert len(set(made)) > len({address for address, _ in made}), "no address came again"
    assert sorted(outcome.notes["found"]) == sorted([*each, freed] for each in made for freed in (False, True))
    assert sorted(outcome.notes["launch"]) == [[[], []]] * len(made) + [[[0], [1]]] * len(made)

    handlers = ("on_allocate", "on_free", "on_register_memory", "on_unregister_memory")
    in_table = {line.name for line in call_table.lines() if line.runtime == "HIP" and line.handler in handlers}
    called = {line[1] for line in lines if line[0] == "called"}
    assert called < in_table if every_bench.version == OLD else called == in_table
