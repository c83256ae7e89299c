"""The decorators that make a function a hook."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, overload

from interpose.errors import InputError
from interpose.model.selectors import Selectors

Function = TypeVar("Function", bound=Callable[..., Any])
_GENERATOR, _ASYNC = 0x20, 0x280  # flags of a code object
_PARAMETERS = {
    "on_launch": "launch",
    "on_graph_launch": "graph",
    "on_load": "binary",
    "on_operation": "operation",
    "on_exit": "",
}


class Registration(NamedTuple):
    event: str
    function: Callable[..., Any]
    selectors: Selectors
    in_graphs: bool | None = None


_collectors: list[list[Registration]] = []


@contextmanager
def collecting() -> Iterator[list[Registration]]:
    """Gather the hooks that are defined meanwhile. At other times the decorators leave no trace."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


def _register(
    event: str, function: Function, selectors: Selectors | None = None, in_graphs: bool | None = None
) -> Function:
    if not callable(function):
        raise InputError(f"{event} takes no arguments: write @interpose.{event} above the function")
    # Calling such a function runs none of its body, so the hook would silently never fire.
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    if flags & _ASYNC or (flags & _GENERATOR and event in ("on_block", "on_load", "on_operation", "on_exit")):
        raise InputError(
            f"an {event} hook cannot {'be async' if flags & _ASYNC else 'yield'}: make it a plain function"
        )
    _check_parameters(event, function)
    if _collectors:
        _collectors[-1].append(Registration(event, function, selectors or Selectors(), in_graphs))
    return function


def _check_parameters(event: str, function: Callable[..., Any]) -> None:
    import inspect  # slow, and needed only once there is a hook

    parameter = _PARAMETERS.get(event, "call")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameter.split())
    except ValueError:  # some built-in functions do not say what they take
        return
    except TypeError:
        name = getattr(function, "__name__", "")
        raise InputError(
            f"an {event} hook is called with {'one' if parameter else 'no'} argument: "
            f"write def {name if name.isidentifier() else 'hook'}({parameter})"
        ) from None


@overload
def on_launch(kernel: Function, /) -> Function: ...
@overload
def on_launch(
    kernel: str | list[str] | None = None, *, in_graphs: bool | None = None, **selectors: Any
) -> Callable[[Function], Function]: ...


def on_launch(kernel: Any = None, *, in_graphs: bool | None = None, **selectors: Any) -> Any:
    """Call the function with each selected `Launch`. If it yields, the real call happens there.

    `in_graphs` says whether it also gets a graph's kernels each time that they run. By default it does, unless the same
    file has an `on_graph_launch` hook.
    """
    if callable(kernel):
        return _register("on_launch", kernel)
    parsed = Selectors.parse(**selectors, **({} if kernel is None else {"kernel": kernel}))
    return lambda function: _register("on_launch", function, parsed, in_graphs)


def on_graph_launch(function: Function) -> Function:
    """Call the function with each `GraphLaunch`. If it yields, the real call happens there."""
    return _register("on_graph_launch", function)


def on_allocate(function: Function) -> Function:
    """Call the function with an `AllocationCall` for each allocation. If it yields, the real call happens there."""
    return _register("on_allocate", function)


def on_free(function: Function) -> Function:
    """Call the function with an `AllocationCall` before each free. If it yields, the real call happens there."""
    return _register("on_free", function)


def on_operation(function: Function) -> Function:
    """Call the function with an `Operation` for each call that gives work to a stream or orders it, one at a time."""
    return _register("on_operation", function)


def on_block(function: Function) -> Function:
    """Call the function with an `AllocationCall` each time that a framework's pool has given memory to a new tensor."""
    return _register("on_block", function)


def on_load(function: Function) -> Function:
    """Call the function with each `Binary`: during an explicit load, or at the first launch from a registered one."""
    return _register("on_load", function)


def on_exit(function: Function) -> Function:
    """Call the function, with no arguments, when the process exits normally."""
    return _register("on_exit", function)
