"""Prints each selected launch on one line, before it runs."""

import interpose


def setup(options: interpose.Options) -> None:
    options.allow()


@interpose.on_launch
def print_launch(launch: interpose.Launch) -> None:
    print(launch.line())
