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
        for offset, data in contents.pieces.items():
            buffer.write(data, offset)
        yield
        if launch.status == 0 and not launch.captured:
            launch.wait()
            launch.save("meminfo", buffer.chunks())
            launch.count("meminfo buffers saved")


def setup(options: interpose.Options) -> None:
    interpose.on_launch(Meminfo(options).on_launch)
