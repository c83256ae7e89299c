"""The table of intercepted calls, against real runtimes, real packages and the manual."""

import re

import pytest

from tests.bed import corpus, debian, hip
from tests.integration.hip import call_table
from tests.integration.hip.bench import library_mock, symbols

RUNTIME_CALL = re.compile(r"(_Z(N8hip_impl)?\d+|__)?(hip|rts?|aclrt|aclmdlRI)[A-Z]")
OUR_BUSINESS = re.compile(
    r"Launch|Load|Unload|Regist|Unregist|Alloc|alloc|Free|Map|Unmap|Import|Open|Close|GetFunc|GetKernel|KernelNode"
    r"|ChildGraph|Instantiate|(Begin|End)Capture|NodeSetParams|Reset"
    r"|^hip(\w+Synchronize|\w+Query(_spt)?$|EventRecord|Set\w*Devices?$|Ctx(Create|Set|Push|Pop)(Current)?$|\w*StreamCreate)"
)
# Calls that sound like our business, and why they are not.
LEFT_OUT = {
    "it runs on the host": r"hipLaunchHostFunc(_spt)?",
    "it only reads": r"hip(Graph(MemAlloc|MemFree)NodeGetParams|GraphKernelNodeGetAttribute|MemGetAllocation\w+)",
    "it only counts": r"hip(ModuleGetFunction|LibraryGetKernel)Count",
    "we ask for that graph when the node is made": r"hipGraphChildGraphNodeGetGraph",
    "it changes neither code nor arguments": r"hipGraphKernelNode(SetAttribute|CopyAttributes)",
    "the node holds no kernel": r"hip(Drv)?Graph(Exec)?(Host|Memcpy|Memset|BatchMemOp)NodeSetParams\w*",
    "we ask whether a graph's memory is there": r"hip(Drv)?GraphAddMemFreeNode",
    "it gives no address": r"hip\w*Array\w*|\w*(Texture|Surface|Mipmap|MipMap|Graphics|Semaphore|EventHandle)\w*",
    "another call maps it": r"hip(MemAddressFree|MemRetainAllocationHandle|ImportExternalMemory|\w+ShareableHandle)",
    "the runtime is asked for such an address": r"__hipRegisterManagedVar",
    "it is for tools": r"hipRegister(Activity|Api|Tracer)Callback",
    "it does nothing in HIP": r"hipDevicePrimaryCtxReset|hipCtxSynchronize",
}


def uncovered(names, covered):
    relevant = {name for name in names if RUNTIME_CALL.match(name) and OUR_BUSINESS.search(name)}
    return {name for name in relevant - covered if not any(re.fullmatch(rule, name) for rule in LEFT_OUT.values())}


@pytest.fixture(scope="module")
def table():
    return {line.name for line in call_table.lines()}


@pytest.fixture(scope="module")
def exports():
    return set().union(*(symbols(hip.library(version), "--defined-only") for version in hip.EVERY_VERSION))


def test_the_runtimes_export_no_launch_load_or_allocation_that_we_miss(table, exports):
    with debian.trial(hip.newest_packages()):  # a later version than the pinned one may have new calls
        assert uncovered(exports, table) == set()
    assert [reason for reason, rule in LEFT_OUT.items() if not any(re.fullmatch(rule, name) for name in exports)] == []


def test_a_missing_line_would_be_noticed(table):
    def is_essential(line):
        return line.section == "launches" or line.handler in ("on_load", "on_allocate", "on_free")

    helpers = {"hipConfigureCall", "hipSetupArgument", "rtConfigureCall", "rtSetupArgument"}
    essential = {line.name for line in call_table.lines() if is_essential(line)} - helpers
    assert {name for name in essential if not uncovered({name}, table - {name})} == set()


def test_every_hip_line_names_a_function(exports):
    mocked = symbols(library_mock(), "--defined-only")
    assert {line.name for line in call_table.lines() if line.runtime == "HIP"} - exports - mocked == set()


def test_real_packages_import_no_launch_load_or_allocation_that_we_miss(table):
    libraries = [corpus.rocrand(), *(path for name in corpus.WHEELS for path in corpus.files(name, "*.so"))]
    imports = set().union(*(symbols(library, "--undefined-only") for library in libraries))
    assert imports >= {"hipLaunchCooperativeKernel", "hipMallocManaged", "NnopbaseRunWithWorkspace"}
    assert uncovered(imports, table) == set()


def test_the_coverage_page_is_current():
    assert call_table.PAGE.read_text() == call_table.page(), "run python -m tests.integration.hip.call_table"
