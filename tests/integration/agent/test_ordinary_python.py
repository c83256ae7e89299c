"""What people write in any other Python script works in a hook too."""

import numpy

import interpose
from tests.bed import product


def test_a_hook_file_in_capitals_writes_bytes_and_text_to_the_same_line(run_example, tmp_path):
    (tmp_path / "HOOK.PY").write_text(
        "import interpose, io, sys\n"
        "io.TextIOWrapper(sys.stdout.buffer).close()\n"
        "@interpose.on_launch\n"
        "def hook(launch):\n"
        "    print('text', end=' ')\n"
        "    sys.stdout.buffer.write('字'.encode()[:1])\n"
        "    sys.stderr.buffer.write('字\\nrest'.encode()[1:])\n"
        "    sys.stdout.buffer.flush()\n"
    )
    result = run_example("--quiet", "--hook", "HOOK.PY")
    assert (result.returncode, result.stderr) == (0, "text 字\nrest\n")
    assert "there is no hook file" in product.command("run", "--hook", tmp_path / "NO.Py", "--", "true").stderr


def test_numpy_integers_serve_wherever_integers_do(run_example):
    result = run_example(
        "--quiet",
        hook="""
        from numpy import int8, int32, int64, uint8, uint16, uint64

        @interpose.on_allocate
        def guard(call):
            call.guard(uint16(4096))

        @interpose.on_launch(rank=[int64(0)], skip=int8(0), count=uint8(1), when=int32(1))
        def hook(launch):
            argument, memory = launch.args[int64(1)], launch.memory
            buffer, address = argument.buffers[uint8(0)], uint64(argument.value)
            buffer.fill(uint8(7))
            memory.fill(address, int8(100), int64(1))
            memory.write(int64(address), b"\\2")
            argument.write(b"\\3" * 200, int8(100))
            launch.annotate("values", [
                argument.offset,
                len(launch.args[int8(1) : uint8(3)]),
                list(memory.read(address, uint8(2))),
                list(buffer.read(uint8(250), uint8(51))[-2:]),
                list(buffer.read(int8(127))[:1]),
                len(argument.array("float32", uint8(200))),
                memory.find(address).guard,
                memory.has_peer_access(int32(0), int32(1)),
                launch.evaluate(int64(5)),
                argument.array("uint8")[0],
            ])
            memory.ask_runtime(address)
            launch.count("things", int8(3))
            launch.annotate("offset", launch.append_pointer(uint64(launch.allocate(uint8(8)).address), uint8(248)))
            launch.dump()
        """,
    )
    assert result.notes == {"values": [[8, 2, [2, 1], [3, 7], [3], 200, 4096, False, 5, 2]], "offset": [248]}, (
        result.stderr
    )

    dump = interpose.Dump(result.dumps[0])
    assert dump.read(numpy.int8(1))[:2] == dump.array(numpy.uint64(1), "uint8")[:2].tobytes() == b"\2\1"
