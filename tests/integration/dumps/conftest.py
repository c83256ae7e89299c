"""Dumps that many tests read, by scenario. Tests that change one copy it first."""

import pytest

from tests.bed import cann
from tests.integration.dumps import tools
from tests.integration.dumps.tools import ADD


@pytest.fixture(scope="session")
def hip_dumps(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("hip"), ("--max-buffer", "64KiB")
    usual = [
        "in-place",
        "struct",
        "interior",
        "aliased",
        "table",
        "null",
        "variable",
        "pool",
        "shared-memory",
        "grid-3d",
        "no-arguments",
    ]
    awkward = ["list", "variables", "range", "partial", "module", "cooperative"]
    env = tools.on_hip() | {"MODULE": str(tools.saxpy_module())}
    dumps = tools.dump_each(folder, tools.hip_scenarios(*usual), usual, env, *flags)
    return dumps | tools.dump_each(folder, tools.hip_awkward(*awkward), awkward, env, *flags)


@pytest.fixture(scope="session")
def cann_dumps(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("cann"), ("--max-buffer", "64KiB")
    add, mix = cann.add_kernel(), cann.add_kernel(core="mix")
    launches = {
        "plain": (add, ADD),
        "by-name": (add, "rtKernelLaunch"),
        "in-place": (add, ADD, "in-place"),
        "null": (add, ADD, "null-input"),
        "host-input": (add, ADD, "host-input", "overflow"),
        "list": (add, ADD, "list", "size-words"),
        "pool": (add, ADD, "pool"),
        "sized-pool": (add, ADD, "pool", "size-words"),
        "long-tiling": (add, ADD, "tiling=16"),
        "mix": (mix, ADD, "mix", "overflow", "size-words"),
        "handle": (mix, "aclrtLaunchKernelWithConfig", "mix"),
        "simt": (add, "aclrtLaunchSIMTKernelWithHostArgs"),
        "vendor": (cann.vendor_kernel(), ADD, "key=1", "inputs=2", "tiling=64"),
    }
    program = [cann.scenarios(), *[word for words in launches.values() for word in ("+", *words)][1:]]
    awkward = ["table", "sparse", "bytes", "racy"]
    dumps = tools.dump_each(folder, program, launches, tools.on_cann(), *flags)
    dumps |= tools.dump_each(folder, tools.cann_awkward(*awkward), awkward, tools.on_cann(), *flags)
    return dumps | tools.dump_each(folder, [cann.stub_program("acl")], ["stub"], tools.on_cann(), *flags)


@pytest.fixture
def add_knowledge(tmp_path):
    return "-c", tools.write(tmp_path / "add.toml", tools.ADD_KNOWLEDGE)
