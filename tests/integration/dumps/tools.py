"""What the tests of dumps share."""

import json
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

import numpy

from tests.bed import cann, hip, product
from tests.integration.dumps import batch

APPS = Path(__file__).parent / "apps"
RAMP = numpy.arange(256, dtype="float32")
ADD = "rtKernelLaunchWithHandleV2"
EVERY_LAUNCH = ("--dump", "*", "--count", "all")
ADD_KNOWLEDGE = f"""
[[kernel]]
match = "add_custom"
signature = "void (float *x, float *y, float *z, GM_ADDR workspace, GM_ADDR tiling)"
tiling = {{ header = "{cann.EXAMPLE / "add_tiling.h"}", struct = "AddTiling" }}
"""


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def report(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def buffers(self):
        return {buffer["name"]: buffer for buffer in self.report["buffers"]}

    @property
    def differing(self):
        return {name: buffer["differing"] for name, buffer in self.buffers.items() if not buffer["equal"]}

    def refused(self, *phrases):
        """Whether the command ended with status 2, no report, and a message with these phrases."""
        return self[:2] == (2, "") and all(phrase in self.stderr for phrase in phrases)


def offline(*words):
    """A command that needs no device, in this process."""
    return Outcome(*batch.run(words))


def replays(env, *commands):
    """`replay --json` of each dump, or of each tuple of a dump and its options."""
    lines = [["replay", *(each if isinstance(each, tuple) else [each]), "--json"] for each in commands]
    process = product.call(product.INTERPOSE[0], batch.__file__, env=env, input=json.dumps(lines, default=str))
    assert process.returncode == 0, process.stderr
    return [Outcome(*outcome) for outcome in json.loads(process.stdout)]


def on_hip(log=None, **options):
    return hip.environment("6.3.3", log, **{"latency": 0, **options})


def on_cann(log=None, **options):
    return cann.environment("9.2", log, **{"delay_ms": 1, **options})


def hip_scenarios(*names):
    return [hip.program(hip.APPS / "scenarios.hip"), *names]


def hip_awkward(*names):
    return [hip.program(APPS / "awkward.hip"), *names]


def saxpy_module(*flags):
    return hip.code_object(hip.APPS / "module_kernels.hip", *flags)


def cann_awkward(*names):
    sizes = {"sum_rows": 24, "copy": 24, "count_calls": 8, "store_at": 16, "end_process": 8}
    kernels = [cann.Kernel(name, None, size) for name, size in sizes.items()]
    return [cann.program(APPS / "awkward.c"), cann.kernel_file(APPS / "awkward_kernels.c", *kernels), *names]


def dump_each(folder, program, names, env, *flags, **options):
    """The dump of each launch of a program, by the name given to it."""
    result = product.run(folder, program, *EVERY_LAUNCH, *flags, env=env, **options)
    assert result.returncode == 0, result.stderr
    return dict(zip(names, result.dumps, strict=True))


def editable_copy(dump, folder):
    copy = Path(shutil.copytree(dump, folder))
    for path in copy.rglob("*"):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return copy


def edit_manifest(dump, **changes):
    (dump / "manifest.json").write_text(json.dumps(product.manifest(dump) | changes))
    return dump


def write(path, text):
    path.write_text(text)
    return path


def disk_usage(folder):
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({each.st_ino: each.st_size for each in files}.values())
