"""Runs a client of tests/bed/rocm_clients.py, and compares launches by their packets."""

import tempfile
from pathlib import Path

from tests.bed import hip, product
from tests.integration.hip.bench import Outcome

EVERY_CHECK = ("--check", "nan,bounds,pointers,races,launch", "--error-exitcode", "3")


def run(client, folder, *flags, arguments=(), env=None):
    """Under `interpose run` with these flags or, with none, alone."""
    log = Path(tempfile.mkdtemp(dir=folder)) / "packets.jsonl"
    command, variables = [*client.command, *arguments], client.environment(log, latency=0) | (env or {})
    result = product.run(folder, command, *flags, env=variables) if flags else product.call(*command, env=variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return Outcome(result, log)


def geometry(packets):
    """What does not change from run to run."""
    return [(packet["kernel"], packet["grid"], packet["workgroup"], packet["lds"]) for packet in packets]


def assert_replay_submits(dump, packet, log):
    """The kernel does not run here, so equal outputs prove little. The replay must also submit what the client did."""
    result = product.command("replay", dump, env=hip.environment(hip.NEWEST, log, latency=0))
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.splitlines()[-1].startswith("equal: ")
    (replayed,) = hip.packets(log)
    assert geometry([replayed]) == geometry([packet])

    manifest = product.manifest(dump)
    moves = {}
    for argument in manifest["args"]:
        new, old = (_value(each, argument) for each in (replayed, packet))
        if buffer := buffer_at(manifest, old):
            assert moves.setdefault(buffer["address"], new - old) == new - old, "pointers into one buffer moved apart"
        else:
            assert new == old, argument
    assert moves


def buffer_at(manifest, address):
    return next((each for each in manifest["buffers"] if 0 <= address - int(each["address"], 16) < each["size"]), None)


def _value(packet, argument):
    return int.from_bytes(bytes.fromhex(packet["kernarg"])[argument["offset"] :][: argument["size"]], "little")
