"""The errors that reach users. Each message names the cause and, where there is one, the fix."""


class Error(Exception):
    """Base of every error that interpose raises on purpose."""


class InputError(Error):
    """A file, option or argument given to interpose is wrong."""


class Unavailable(Error):
    """What a hook asked for cannot be had for this launch, such as device memory during graph capture."""


class Refused(Error):
    """A change to a launch would be unsafe or could not reach the kernel, so it was not made."""
