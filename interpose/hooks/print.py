"""Prints each selected launch on one line, before it runs."""

from contextlib import suppress

import interpose
from interpose.model import formatting


def setup(options: interpose.Options) -> None:
    options.allow()


@interpose.on_launch
def print_launch(launch: interpose.Launch) -> None:
    name = launch.kernel.label
    geometry = (launch.grid, launch.block, launch.shared_memory, launch.stream, launch.tiling_key)
    slots = sorted((argument.slot for argument in (*launch.args, *launch.hidden)), key=lambda slot: slot.offset)
    tiling = None
    with suppress(interpose.Unavailable):  # it lies on the device, and the launch is being captured
        tiling = launch.tiling_data

    def locate(address: int) -> interpose.Allocation | None:
        return launch.memory.find(address, freed=True)

    arguments = formatting.arguments(slots, launch.argument_block, locate, launch.tiling_layout, tiling)
    words = [formatting.heading(launch.index, name, launch.runtime, *geometry)]
    print(" ".join([*words, *(f"{key}={value}" for key, value in arguments), *["[captured]"] * launch.captured]))
