"""Reports the largest magnitude that each kernel left in each buffer: which would overflow a narrower type?

pip install ./examples/hook_package
interpose run --hook peaks -- ./app
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import interpose

settings = {"dtype": "float32"}
peaks: dict[tuple[str, int], float] = defaultdict(float)


def setup(options: interpose.Options) -> None:
    options.allow("dtype")
    settings.update(options)


@interpose.on_launch
def measure(launch: interpose.Launch) -> Iterator[None]:
    if launch.captured:  # it does not run now
        return
    yield
    for index, argument in enumerate(launch.args):
        if argument.buffers:
            key = launch.kernel.label, index
            peaks[key] = float(np.abs(argument.array(settings["dtype"])).max(initial=peaks[key]))


@interpose.on_exit
def report() -> None:
    for (kernel, index), peak in sorted(peaks.items()):
        print(f"{kernel}: argument {index} peaks at {peak:g}")
