"""A `cached_property` that takes no lock.

Before Python 3.12 the standard one holds a lock for the whole class, so a thread that waited for the device in it
would hold up every other thread. Here two threads may both work the value out, and both get the first result.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, function):
            self._function = function
            self.__doc__ = function.__doc__

        def __set_name__(self, owner, name):
            self._name = name

        def __get__(self, instance, owner=None):
            return self if instance is None else instance.__dict__.setdefault(self._name, self._function(instance))
