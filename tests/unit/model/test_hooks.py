"""The decorators refuse a function that could not be called."""

from functools import partial, wraps

import pytest

import interpose
from interpose.model.hooks import collecting


class Watcher:
    def lacking(self): ...
    def fitting(self, launch): ...
    def __call__(self, launch): ...


@pytest.mark.parametrize("event", ["on_launch", "on_graph_launch", "on_allocate", "on_free", "on_load"])
@pytest.mark.parametrize(
    "function", [lambda: 0, lambda a, b: 0, lambda a, *, b: 0, Watcher().lacking, partial(lambda a: 0, 1)]
)
def test_a_hook_must_take_its_event(event, function):
    with pytest.raises(
        interpose.InputError, match=rf"an {event} hook is called with one argument.*write def \w+\(\w+\)"
    ):
        getattr(interpose, event)(function)


def test_an_exit_hook_takes_nothing():
    def finish(launch): ...

    with pytest.raises(interpose.InputError, match=r"with no argument.*write def finish\(\)"):
        interpose.on_exit(finish)


def test_whatever_can_be_called_is_accepted():
    wrapper = wraps(lambda a, b: 0)(lambda *values: 0)
    functions = [lambda a, b=1: 0, wrapper, Watcher().fitting, Watcher(), partial(lambda a, b: 0, 1), print, [].append]
    with collecting() as registrations:
        for function in functions:
            interpose.on_launch("*")(function)
    assert [each.function for each in registrations] == functions
