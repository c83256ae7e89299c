"""Runs a program bare and under interpose, and holds the two runs and the stand-in's log against each other."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.bed import cann, hip, product

PROGRAMS = Path(__file__).with_name("programs")
OWN_STATUS = 7  # of scenario.h
SUM = 3.0 * 256
# On both runtimes, the kernel's result is in its last buffer.
SUMMING_HOOK = """
import numpy

@interpose.on_launch(["add*", "saxpy"])
def total(launch):
    yield
    result = launch.args[3 if launch.runtime == "hip" else 2].array("float32")
    launch.annotate("sum", float(numpy.sum(result[:256])))
"""


class Machine(NamedTuple):
    """A CANN layout or a HIP version."""

    version: str

    @property
    def is_hip(self):
        return self.version in hip.VERSIONS

    def program(self, name, *flags):
        if self.is_hip:
            return hip.program(PROGRAMS / f"{name}.c", "-D_GNU_SOURCE", *flags)
        return cann.program(PROGRAMS / f"{name}.c", "-lm", *flags)

    def environment(self, log=None):
        if self.is_hip:
            kernel = hip.code_object(hip.APPS / "module_kernels.hip")
            return hip.environment(self.version, log) | {"KERNEL": str(kernel)}
        return cann.environment(self.version, log) | {"KERNEL": str(cann.add_kernel())}

    def launch_count(self, log):
        return len(hip.packets(log) if self.is_hip else cann.tasks(log))


CANN, OLD_CANN, HIP, OLD_HIP = map(Machine, ("9.2", "8.5", "6.3.3", "5.2.3"))


class Outcome(NamedTuple):
    run: product.Result
    folder: Path  # the working directory
    launched: int  # by the stand-in's log

    @property
    def sums(self):
        return self.run.notes.get("sum", [])

    @property
    def messages(self):
        return [line for line in self.run.stderr.splitlines() if line.startswith("interpose:")]

    def assert_complete(self):
        """Every launch was recorded, its hook saw the right result, and there was nothing to say."""
        assert self.run.stderr == "", self.run.stderr
        assert len(self.run.launches) == self.launched > 0, (len(self.run.launches), self.launched)
        assert self.sums == [SUM] * self.launched, (self.sums, self.launched)


def compare(tmp_path, command, machine=CANN, *, hook=SUMMING_HOOK, config="", env=None, flags=None, status=OWN_STATUS):
    """With `flags`, through `interpose run`; else by LD_PRELOAD. Output and exit status must be as without us."""
    env = {name: str(value) for name, value in (env or {}).items()}
    bare_folder, folder = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    bare = product.call(*command, env=machine.environment() | env, cwd=bare_folder)
    assert bare.returncode == status, bare.stderr
    env = machine.environment(folder / "log") | env
    if flags is None:
        run = product.preload(folder, command, hook=hook, config=f"trace = true\n{config}", env=env)
    else:
        run = product.run(folder, command, "--trace", "--quiet", *flags, hook=hook, env=env)
    assert (run.returncode, run.stdout) == (bare.returncode, bare.stdout), run.stderr
    return Outcome(run, folder, machine.launch_count(folder / "log"))
