"""What every installation must do: dump each vendor's example, and run a hook that uses numpy on it."""

import numpy as np

import interpose
from tests.bed import cann, hip, product

CONFIG = 'output = "out"\n[[hook]]\nuse = "dump"\n[[hook]]\nuse = "{hook}"\n'
COUNTING = np.arange(1024, dtype="float32")


def example(runtime):
    """The command line and its variables."""
    if runtime == "hip":
        return [hip.program(hip.SAXPY)], hip.environment("5.2.3")
    return cann.example(), cann.environment("9.2")


def through_run(command, runtime, folder):
    """`command` is an installation's `interpose`, and `folder` is made for the job."""
    folder.mkdir()
    program, variables = example(runtime)
    flags = ["-o", "out", "--dump", "*", "--hook", "peaks"]
    variables["XDG_CACHE_HOME"] = str(folder)
    check(runtime, product.call(command, "run", *flags, "--", *program, env=variables, cwd=folder), folder / "out")


def through_preload(command, runtime, folder):
    folder.mkdir()
    program, variables = example(runtime)
    shim = product.call(command, "env", "--shim", env={"XDG_CACHE_HOME": str(folder)}, cwd=folder, check=True).stdout
    (folder / "hooks.toml").write_text(CONFIG.format(hook="peaks"))
    variables |= {"LD_PRELOAD": f"{shim.strip()} {variables.get('LD_PRELOAD', '')}", "INTERPOSE_CONFIG": "hooks.toml"}
    check(runtime, product.call(*program, env=variables, cwd=folder), folder / "out")


def check(runtime, result, run):
    """The example ran under the hooks `dump` and `peaks`, and this is its run folder."""
    assert result.returncode == 0, result.stderr
    assert len(list(run.glob("*/dumps/*"))) == 1, result.stderr
    dump = interpose.open(next(run.glob("*/dumps/*")))
    if runtime == "hip":
        assert result.stdout == "saxpy: 1024 of 1024 results are correct\n"
        assert "saxpy: argument 3 peaks at 2047\n" in result.stderr, result.stderr
        np.testing.assert_array_equal(dump.array(3), np.ones(1024))
        np.testing.assert_array_equal(dump.array(3, after=True), 2 * COUNTING + 1)
    else:
        assert result.stdout == "add_custom: 256 of 256 sums are correct\n"
        assert "add_custom: argument 2 peaks at 765\n" in result.stderr, result.stderr
        np.testing.assert_array_equal(dump.array(2, "float32"), np.zeros(256))
        np.testing.assert_array_equal(dump.array(2, "float32", after=True), 3 * COUNTING[:256])
        assert (dump.path / "input_tiling.bin").read_bytes() == np.array([256, 4], "<u4").tobytes()
