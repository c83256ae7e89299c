"""Saves the code, arguments and buffers of a launch."""

from interpose import Launch, on_launch


@on_launch(count=1)
def dump(launch: Launch) -> None:
    launch.dump()
