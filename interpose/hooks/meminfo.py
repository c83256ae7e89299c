"""Gives a kernel one more pointer, to a scratch buffer, and saves that buffer after the kernel."""

from collections.abc import Iterator
from itertools import count

import interpose
from interpose.expressions import Expression
from interpose.files import make_private_folder, private_opener
from interpose.model.formatting import launch_file_name
from interpose.model.selectors import parse_integer


class Meminfo:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("size", "code", "offset", "fill")
        self._size = Expression(options.get("size", 1 << 20))
        self._code = options.path("code")
        self._offset = parse_integer(options["offset"]) if "offset" in options else None
        fill = options.path("fill")
        self._fill = fill.read_bytes() if fill else b""
        self._captured: dict[int, int] = {}  # a launch's index: its buffer's address

    def on_launch(self, launch: interpose.Launch) -> Iterator[None]:
        size = launch.evaluate(self._size)
        if len(self._fill) > size:
            raise interpose.InputError(f"the fill file has {len(self._fill):,} bytes, and the size is {size:,}")
        if self._code:
            launch.swap(self._code)
        buffer = launch.allocate(size)
        launch.append_pointer(buffer, self._offset)
        buffer.write(self._fill)
        yield
        if launch.status == 0 and launch.captured:
            self._captured[launch.index] = buffer.address
        elif launch.status == 0:
            _save(launch, buffer)

    def on_graph_launch(self, graph: interpose.GraphLaunch) -> Iterator[None]:
        launches = [launch for launch in graph.launches if launch.index in self._captured] if self._captured else []
        ours = [
            (each, buffer)
            for each in launches
            for buffer in each.scratch
            if buffer.address == self._captured[each.index]
        ]
        for _, buffer in ours:
            buffer.fill(0)
            buffer.write(self._fill)
        yield
        for launch, buffer in ours if graph.status == 0 else ():
            _save(launch, buffer)


def _save(launch: interpose.Launch, buffer: interpose.Buffer) -> None:
    launch.wait()
    folder, name = launch.folder / "meminfo", launch_file_name(launch.index, launch.kernel)
    make_private_folder(folder)
    # A graph's kernels keep their indexes each time it is launched.
    paths = (folder / (f"{name}.{turn}.bin" if turn > 1 else f"{name}.bin") for turn in count(1))
    path = next(path for path in paths if not path.exists())
    partial = path.with_name(f".{path.name}")
    try:
        with open(partial, "wb", opener=private_opener) as file:
            file.writelines(buffer.chunks())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    launch.count("meminfo buffers saved")


def setup(options: interpose.Options) -> None:
    meminfo = Meminfo(options)
    interpose.on_launch(meminfo.on_launch)
    interpose.on_graph_launch(meminfo.on_graph_launch)
