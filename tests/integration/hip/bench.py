"""Runs the programs of tests/apps/hip/calls, bare or under interpose, and puts the packet log beside the result."""

import functools
import json
import tempfile
from pathlib import Path

import numpy
from elftools.elf.elffile import ELFFile

from tests.bed import hip, product
from tests.bed.cache import cached, check, tool

OLD, MIDDLE, NEW = hip.EVERY_VERSION
SOURCES = hip.APPS / "calls"
BUMP = "_Z4bumpcPfi"
ELEMENTS = 250

# Reads the first element of every buffer before and after, which makes all the calls that a watchful hook would.
READER = """
import numpy

def firsts(launches):
    try:
        return [float(b.array(numpy.float32, 1)[0]) for each in launches for arg in each.args for b in arg.buffers]
    except interpose.Unavailable as error:
        return str(error)

def read_around(event, name, launches):
    before = firsts(launches)
    yield
    event.annotate(name, [before, firsts(launches)])

@interpose.on_launch
def read_launch(launch):
    yield from read_around(launch, "captured" if launch.captured else "launch", [launch])

@interpose.on_graph_launch
def read_graph(graph):
    yield from read_around(graph, "graph", graph.launches)
"""

_HOST_FLAGS = ("-O0", "-std=c++17", "-include", hip.APPS / "app.h")


@functools.cache
def kernels():
    return hip.program(SOURCES / "kernels.hip", "-shared")


@functools.cache
def program(name):
    return hip.program(SOURCES / f"{name}.cpp", *_HOST_FLAGS, kernels(), f"-L{kernels().parent}")


@functools.cache
def library_mock():
    return hip.program(SOURCES / "library_mock.cpp", "-shared", "-Wl,--no-as-needed,-lamdhip64")


@functools.cache
def code(build=None):
    """A bundle of kernels.hip: the library's own, "FIXED" or "MEMINFO"."""
    if build:
        return hip.code_object(SOURCES / "kernels.hip", f"-D{build}")

    def extract(folder):
        with kernels().open("rb") as file:
            (folder / "kernels.co").write_bytes(ELFFile(file).get_section_by_name(".hip_fatbin").data())

    return cached("hip-bundle", [kernels()], extract) / "kernels.co"


def symbols(path, which):
    return {line.split()[-1].partition("@")[0] for line in check(tool("nm"), "-D", which, path).splitlines()}


def exports(version):
    return symbols(hip.library(version), "--defined-only")


def built_in(hook, build, **options):
    """The configuration of `swap` or `meminfo` with another build of kernels.hip."""
    lines = [f"options.{key} = {json.dumps(value)}" for key, value in {"code": str(code(build)), **options}.items()]
    return "\n".join(["[[hook]]", f'use = "{hook}"', *lines, ""])


def as_run(launches):
    """The kernels that a trace says have run: as hooks left them, and with each graph launch opened up."""
    ran = [each for each in launches if not each["captured"] and each["status"] == 0]
    return [{**each, **kernel} for each in ran for kernel in each.get("launches", [each.get("sent", {})])]


def assert_same_launches(launches, packets):
    """Names, devices, geometry and argument bytes, launch for launch. A packet's padding holds junk."""

    def traced(launch):
        work_items = [blocks * size for blocks, size in zip(launch["grid"], launch["block"], strict=True)]
        return launch["kernel"], launch["device"], work_items, launch["block"], [arg["hex"] for arg in launch["args"]]

    def submitted(packet, launch):
        arguments = [packet["kernarg"][2 * arg["offset"] :][: 2 * arg["size"]] for arg in launch["args"]]
        return packet["kernel"], packet["device"], packet["grid"], packet["workgroup"], arguments

    ran = as_run(launches)
    assert [launch["kernel"] for launch in ran] == [packet["kernel"] for packet in packets]
    assert list(map(traced, ran)) == list(map(submitted, packets, ran))


class Outcome:
    def __init__(self, result, log):
        self.result = result
        self.packets = hip.packets(log)
        self.lines = result.stdout.splitlines()
        self.messages = [line for line in result.stderr.splitlines() if line.startswith("interpose:")]

    def __getattr__(self, name):
        return getattr(self.result, name)

    @property
    def results(self):
        """(label, number) for each line of output."""
        return [(label, float(number)) for label, _, number in (line.rpartition(" ") for line in self.lines)]

    @property
    def steps(self):
        """The first argument of each packet."""
        return [int(packet["kernarg"][:2], 16) for packet in self.packets]

    @property
    def meminfo(self):
        """The saved buffers as words, by launch index and then by turn."""
        paths = sorted(
            self.folder.glob("*/meminfo/*"), key=lambda path: (int(path.name.split("-")[0]), len(path.name), path)
        )
        return [numpy.fromfile(path, "u4").tolist() for path in paths]

    def assert_trace_equals_packets(self):
        assert self.packets
        assert_same_launches(self.result.launches, self.packets)


class Bench:
    """A command is a list of words, or text that names a program of the calls folder and its scenarios."""

    def __init__(self, folder, version, mock=None):
        self.folder, self.version, self.mock = folder, version, mock

    def bare(self, command, **settings):
        return self._outcome(lambda words, env: product.call(*words, env=env, cwd=self.folder), command, **settings)

    def watched(self, command, *, hook=None, config="", **settings):
        start = functools.partial(product.preload, self.folder, hook=hook, config=f"trace = true\n{config}")
        return self._outcome(start, command, **settings)

    def undisturbed(self, command, *, hook=READER, config="", **settings):
        """A watched run, which must give the bare one's output, and a trace that equals the packet log."""
        bare, watched = self.bare(command, **settings), self.watched(command, hook=hook, config=config, **settings)
        assert watched.lines == bare.lines
        assert [packet["kernel"] for packet in watched.packets] == [packet["kernel"] for packet in bare.packets]
        watched.assert_trace_equals_packets()
        return watched

    def run(self, command, *flags, **settings):
        return self._outcome(lambda words, env: product.run(self.folder, words, *flags, env=env), command, **settings)

    def _outcome(self, start, command, *, status=0, env=None, **settings):
        log = Path(tempfile.mkdtemp(dir=self.folder)) / "packets.jsonl"
        variables = hip.environment(self.version, log, **settings)
        if isinstance(command, str):
            name, *scenarios = command.split()
            command = [program(name), *scenarios]
            variables |= {"BUMP_CODE": str(code()), "OTHER_CODE": str(code("FIXED"))}
        if self.mock:
            variables["LD_PRELOAD"] += f" {self.mock}"
        result = start(command, env=variables | (env or {}))
        assert result.returncode == status, result.stdout + result.stderr
        return Outcome(result, log)
