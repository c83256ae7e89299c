"""Gives a kernel one more pointer, to a scratch buffer, and saves that buffer after the kernel."""

from collections.abc import Iterator

import interpose
from interpose.hooks import mssanitizer
from interpose.hooks.mssanitizer import Contents


class Meminfo:
    def __init__(self, options: interpose.Options) -> None:
        options.allow("size", "code", "offset", "fill", "mssanitizer")
        self._size = options.expression("size", default=1 << 20)
        self._code = options.path("code")
        self._offset = options.integer("offset")
        fill = options.path("fill")
        self._fill = fill.read_bytes() if fill else b""
        self._for_sanitizer = "mssanitizer" in options
        if self._for_sanitizer and (fill or options["mssanitizer"] != mssanitizer.RELEASE):
            raise interpose.InputError(f'mssanitizer can be only the release "{mssanitizer.RELEASE}", with no fill')
        self._captured: dict[int, tuple[int, Contents]] = {}  # by a launch's index: its buffer's address, and contents

    def _contents(self, launch: interpose.Launch) -> Contents:
        size = launch.evaluate(self._size)
        if self._for_sanitizer:
            return mssanitizer.contents(launch, size)
        if len(self._fill) > size:
            raise interpose.InputError(f"the fill file has {len(self._fill):,} bytes, and the size is {size:,}")
        return Contents(size, {0: self._fill})

    def on_launch(self, launch: interpose.Launch) -> Iterator[None]:
        contents = self._contents(launch)
        if self._code:
            launch.swap(self._code)
        buffer = launch.allocate(contents.size)
        launch.append_pointer(buffer, self._offset)
        _write(buffer, contents)
        yield
        if launch.status == 0 and launch.captured:
            self._captured[launch.index] = buffer.address, contents
        elif launch.status == 0:
            _save(launch, buffer)

    def on_graph_launch(self, graph: interpose.GraphLaunch) -> Iterator[None]:
        launches = [launch for launch in graph.launches if launch.index in self._captured] if self._captured else []
        ours = [
            (each, buffer)
            for each in launches
            for buffer in each.scratch
            if buffer.address == self._captured[each.index][0]
        ]
        for launch, buffer in ours:
            buffer.fill(0)
            _write(buffer, self._captured[launch.index][1])
        yield
        for launch, buffer in ours if graph.status == 0 else ():
            _save(launch, buffer)


def _write(buffer: interpose.Buffer, contents: Contents) -> None:
    for offset, data in contents.pieces.items():
        buffer.write(data, offset)


def _save(launch: interpose.Launch, buffer: interpose.Buffer) -> None:
    launch.wait()
    launch.save("meminfo", buffer.chunks())
    launch.count("meminfo buffers saved")


def setup(options: interpose.Options) -> None:
    meminfo = Meminfo(options)
    interpose.on_launch(meminfo.on_launch)
    interpose.on_graph_launch(meminfo.on_graph_launch)
