"""Launch attributes on HIP 7. Release 7.2.4 refuses a cluster, so there a replay must be refused in the same way."""

import pytest

from tests.bed import hip, instrumenting, product
from tests.bed.cache import check, tool
from tests.integration.dumps.test_export import export
from tests.integration.dumps.tools import saxpy_module


@pytest.mark.parametrize(("mode", "attributes"), [("cooperative", {"cooperative": 1}), ("cluster", {"cluster_x": 2})])
def test_a_replay_and_an_export_pass_them_again(tmp_path, mode, attributes):
    env = hip.environment(hip.NEWEST, latency=0)

    def launch_of(program, config="", **options):
        result = product.preload(tmp_path, program, config=f"trace = true\n{config}", env=env, **options)
        [launch] = result.launches
        return result, (launch["attributes"], launch["status"], launch["grid"])

    program = [hip.newest_program(hip.APPS / "attributes.cpp"), saxpy_module(), mode]
    result, launch = launch_of(program, '[[hook]]\nuse = "dump"')
    assert launch == (attributes, int(result.stdout), [2, 1, 1])
    [dump] = result.dumps
    assert launch_of([*product.INTERPOSE, "replay", dump])[1] == launch
    export(dump, "cpp", tmp_path / "export")
    packages = hip.newest_packages()
    toolkit = (f"-isystem{packages.headers}", f"-L{packages.libraries}", "-Wl,--allow-shlib-undefined", "-lamdhip64")
    check(tool("g++"), "-D__HIP_PLATFORM_AMD__", "reproduce.cpp", *toolkit, "-o", "reproduce", cwd=tmp_path / "export")
    assert launch_of(["./reproduce"], cwd=tmp_path / "export")[1] == launch


def test_the_memory_check_leaves_a_launch_that_an_attribute_makes_cooperative(tmp_path):
    code, compiler = tmp_path / "checked.hsaco", ("--compiler", instrumenting.compiler(19))
    flags = ("-O2", "--offload-arch=gfx90a", *instrumenting.flags(19))
    built = product.command("instrument", hip.APPS / "module_kernels.hip", "-o", code, *compiler, "--", *flags)
    assert built.returncode == 0, built.stderr  # it needs only some of the checks' functions, which once crashed clang
    program = [hip.newest_program(hip.APPS / "attributes.cpp"), saxpy_module(), "cooperative"]
    config = f'[[hook]]\nuse = "memory"\noptions = {{ code = "{code}" }}'
    result = product.preload(tmp_path, program, config=config, env=hip.environment(hip.NEWEST, latency=0))
    assert "saxpy is not checked: the checks take registers" in result.stderr
