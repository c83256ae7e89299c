"""Launches the kernel of the same name from another code object."""

import interpose


def setup(options: interpose.Options) -> None:
    options.allow("code")
    code = options.path("code")
    if code is None:
        raise interpose.InputError('name the new build, as in options = { code = "fixed.hsaco" }')
    interpose.on_launch(lambda launch: launch.swap(code))
