"""The HIP test bed itself: real programs on the real runtimes, with nothing of ours preloaded but the stand-in."""

import os
import re
import signal
import struct
import subprocess
import sys

import pytest

from tests.bed import hip
from tests.standins.hsa import twins

RAMP = sum(range(256))
SCALE, ADD = "_Z5scalePffi", "_Z3addPKfS0_Pfi"
ABORT_ON_FAULT = {"HIP_SKIP_ABORT_ON_GPU_ERROR": "0"}  # as versions before HIP 7 always do

# A scenario's output, and the kernels that it submits.
SCENARIOS = {
    "in-place": ([f"sum {2 * RAMP}"], [SCALE]),
    "repeated": ([f"sum {1024 * RAMP}"], [SCALE] * 10),
    "struct": ([f"sum {3 * RAMP + 256}"], ["_Z4axpy4Axpy"]),
    "interior": ([f"sum {sum(range(1024)) + sum(range(256, 512))}"], [SCALE]),
    "aliased": ([f"sum {sum(range(512))}"], [ADD]),
    "table": ([f"sum {3 * RAMP + 3000 * 256}"], ["_Z8sum_rowsPKPKfiPfi"]),
    "null": ([f"sum {RAMP}"], [ADD]),
    "variable": ([f"sum {RAMP + 5 * 256}", "uses 256"], ["_Z8add_biasPfi"]),
    "pool": ([f"sum {2 * RAMP + 1000 * 256}"], [ADD]),
    "shared-memory": ([f"sum {RAMP}"], ["_Z10block_sumsPKfPf"]),
    "grid-3d": ([f"sum {sum(range(384)) + 384 * 599 // 2}"], ["_Z6numbercdsPf"]),
    "no-arguments": (["done"], ["_Z7nothingv"]),
    "earlier-work": ([f"sum {2 * RAMP}"], ["_Z8wait_forPVKi", SCALE]),
    "blocked": ([f"sum {RAMP}", f"sum {2 * RAMP}"], ["_Z8wait_forPVKi", SCALE]),
    "graph": ([f"sum {8 * RAMP + 7 * 256}"], [SCALE, ADD] * 3),
    "threads": ([f"sum {50 * 256 * (1 + 2 + 3 + 4)}"], [ADD] * 200),
    "host-memory": (["last 256"], [ADD]),
    "fork": (["child 0", f"sum {2 * RAMP}"], ["_Z8wait_forPVKi", SCALE]),
    "nan": (["done"], [SCALE, "_Z6dividePKfS0_Pfi", SCALE]),
    "overrun": ([f"sum {4 * RAMP}"], [SCALE, "_Z8store_atPflf", SCALE]),
}


@pytest.fixture(params=hip.EVERY_VERSION)
def version(request):
    return request.param


@pytest.fixture
def log(tmp_path):
    return tmp_path / "packets.jsonl"


@pytest.fixture
def run(version, log):
    def run(*command, status=0, env=None, **settings):
        environment = os.environ | hip.environment(version, log, **settings) | (env or {})
        result = subprocess.run(command, env=environment, cwd=log.parent, capture_output=True, text=True, timeout=60)
        assert result.returncode == status, result.stdout + result.stderr
        assert "HSA stand-in" not in result.stderr
        return result

    return run


@pytest.fixture
def scenarios():
    return hip.program(hip.APPS / "scenarios.hip")


@pytest.mark.parametrize("inline", [False, True])
def test_saxpy_is_computed_and_logged(run, log, inline):
    assert run(hip.program(hip.SAXPY), inline=inline).stdout == "saxpy: 1024 of 1024 results are correct\n"
    (packet,) = hip.packets(log)
    assert packet["kernel"] == "_Z5saxpyifPKfPf"
    assert (packet["grid"], packet["workgroup"], packet["lds"]) == ([1024, 1, 1], [256, 1, 1], 0)
    assert struct.unpack_from("<if", bytes.fromhex(packet["kernarg"])) == (1024, 2.0)


def test_scenarios_give_their_results_and_their_packets(run, log, scenarios):
    # "blocked" comes first: HIP shares four hardware queues between all the streams made so far.
    names = sorted(SCENARIOS, key=lambda name: name != "blocked")
    assert run(scenarios, *names).stdout.splitlines() == [line for name in names for line in SCENARIOS[name][0]]
    packets = hip.packets(log)
    assert [packet["kernel"] for packet in packets] == [kernel for name in names for kernel in SCENARIOS[name][1]]
    by_kernel = {packet["kernel"]: packet for packet in packets}
    assert by_kernel["_Z10block_sumsPKfPf"]["lds"] == 64 * 4
    assert (by_kernel["_Z6numbercdsPf"]["grid"], by_kernel["_Z6numbercdsPf"]["workgroup"]) == ([8, 6, 8], [4, 2, 2])


def test_a_forgotten_wait_reads_stale_data(run, scenarios):
    assert run(scenarios, "forgotten-wait", latency=0.5).stdout == f"sum {RAMP}\nsum {RAMP}\nsum {2 * RAMP}\n"


def test_two_devices(run, log, scenarios):
    assert run(scenarios, "two-devices", gpus=2).stdout == f"sum {2 * RAMP}\nsum {2 * RAMP + 2000 * 256}\n"
    assert [packet["device"] for packet in hip.packets(log)] == [0, 1]


@pytest.mark.parametrize("scenario", ["fault", "use-after-free", "host-pointer", "wrong-device"])
def test_a_bad_address_in_a_kernel_is_a_gpu_fault(run, scenarios, scenario):
    errors = run(scenarios, scenario, gpus=2, status=-signal.SIGABRT, env=ABORT_ON_FAULT).stderr
    page = int(re.search(r"storing at (\w+)", errors)[1], 16) & ~4095
    assert re.search(rf"Memory access fault by GPU node-\d .* on address {page:#x}\. Reason: Page not present", errors)


@pytest.mark.parametrize("version", [hip.NEWEST])
def test_hip_7_turns_a_fault_into_the_error_of_a_later_call(run, scenarios):
    errors = run(scenarios, "fault", status=1).stderr
    assert errors.endswith(" failed with 700\n")
    assert "Memory access fault" not in errors


def test_the_host_cannot_read_device_memory(run):
    assert run(hip.program(hip.APPS / "memory.cpp"), "host-read", status=-signal.SIGSEGV).stdout == "reading\n"


def test_fills_and_copies(run):
    assert run(hip.program(hip.APPS / "memory.cpp"), "copies").stdout == "equal\n"


@pytest.mark.parametrize("version", hip.EVERY_VERSION[1:])
def test_virtual_memory(run):
    assert run(hip.program(hip.APPS / "memory.cpp"), "virtual").stdout == f"sum {RAMP}\n"


@pytest.mark.parametrize("route", [("file", "params"), ("data", "extra"), ("data-ex", "params")], ids="-".join)
def test_modules(run, log, route):
    code = hip.code_object(hip.APPS / "module_kernels.hip")
    assert run(hip.program(hip.APPS / "module.cpp"), code, *route).stdout == f"sum {2 * sum(range(250)) + 256}\n"
    assert [(packet["kernel"], packet["grid"]) for packet in hip.packets(log)] == [("saxpy", [256, 1, 1])]


def test_a_twin_follows_its_code_object_out_of_the_bundle(run, tmp_path):
    (bare,) = twins.code_objects(hip.code_object(hip.APPS / "module_kernels.hip", "-DSUBTRACT").read_bytes())
    (tmp_path / "bare").write_bytes(bare)
    assert run(hip.program(hip.APPS / "module.cpp"), "bare").stdout == f"sum {2 * sum(range(250)) - 250 + 6}\n"


@pytest.mark.parametrize("isa", ["gfx90a:sramecc+:xnack-", "gfx1030"])
def test_kernels_without_twins_are_logged_and_skipped(run, log, isa):
    assert run(hip.program(hip.APPS / "rocrand.cpp", "-lrocrand"), isa=isa).stdout.count("done") == 5
    kernels = [packet["kernel"] for packet in hip.packets(log)]
    assert sum("generate_kernel" in kernel for kernel in kernels) == 10


PYTHON_CLIENT = """
import ctypes as c, sys
hip, number = c.CDLL("libamdhip64.so"), c.c_int()
assert hip.hipInit(0) == hip.hipRuntimeGetVersion(c.byref(number)) == 0
print(number.value, flush=True)

@c.CFUNCTYPE(c.c_int, c.POINTER(c.c_uint64), c.c_void_p)
def observe(event, data):
    print(hex(event[2]), flush=True)
    return 0x1000

assert c.CDLL("libhsa-runtime64.so.1").hsa_amd_register_system_event_handler(observe, None) == 0
module, saxpy = c.c_void_p(), c.c_void_p()
assert hip.hipModuleLoad(c.byref(module), sys.argv[1].encode()) == 0
assert hip.hipModuleGetFunction(c.byref(saxpy), module, b"saxpy") == 0
values = c.c_int(1), c.c_float(2), c.c_void_p(0x5008), c.c_void_p(0x5010)
hip.hipModuleLaunchKernel(saxpy, 1, 1, 1, 1, 1, 1, 0, None, (c.c_void_p * 4)(*map(c.addressof, values)), None)
hip.hipDeviceSynchronize()
"""


def test_python_gets_the_chosen_runtime_and_event_handlers_get_the_fault(run, version):
    code = hip.code_object(hip.APPS / "module_kernels.hip")
    status = 0 if version == hip.NEWEST else -signal.SIGABRT
    number, address = run(sys.executable, "-c", PYTHON_CLIENT, code, status=status).stdout.split()
    if version == hip.NEWEST and hip.newest_packages().substitutes:
        assert int(number) // 10**7 == 7
    else:
        assert version.startswith(f"{int(number) // 10**7}.{int(number) // 10**5 % 100}.")
    assert address == "0x5000"
