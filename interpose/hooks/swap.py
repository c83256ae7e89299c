"""Launches the kernel of the same name from another code object."""

import interpose


def setup(options: interpose.Options) -> None:
    options.allow("code")
    code = options.path("code")
    if code is None:
        raise interpose.InputError('name the new build, as in options = { code = "fixed.hsaco" }')
    # A graph keeps the swap that was made at its capture, so it need not be stopped.
    interpose.on_launch(in_graphs=False)(lambda launch: launch.swap(code))
