"""The process that compiles for the application. A script stands for the application's Python."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from interpose.errors import InputError
from interpose.instrument import service
from interpose.instrument.triton import TritonCompiler

IR = Path(__file__).with_name("odd_instructions.ll")


def compiler(path, commands):
    path.write_text(f"#!/bin/sh\n{commands}\n")
    path.chmod(0o755)
    return TritonCompiler(str(path))


def test_it_compiles_each_build_once_passes_on_a_failure_and_ends_with_the_run(tmp_path):
    invocation = os.urandom(8).hex()
    copying = compiler(tmp_path / "copying", f'echo once >> {tmp_path}/calls; cp "$4" "$5"')
    failing = compiler(tmp_path / "failing", "echo no such intrinsic >&2; exit 1")
    with service.running(invocation), ThreadPoolExecutor() as ranks:
        with pytest.raises(InputError, match="could not compile it: no such intrinsic"):
            service.request(invocation, failing, IR, "1")
        [build] = set(ranks.map(lambda _: service.request(invocation, copying, IR, "2"), range(4)))
    assert b"call i1 @interpose.check(" in build
    assert (tmp_path / "calls").read_text() == "once\n"
    with pytest.raises(service.NoService):
        service.request(invocation, copying, IR, "2")
