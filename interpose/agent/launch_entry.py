"""Takes a watched launch to its hooks. Every line here is paid for at each one: benchmarks/ measures it."""

from __future__ import annotations

from collections.abc import Callable

from interpose.agent.events import Resume
from interpose.agent.graphs import Graphs
from interpose.agent.kernel_state import KernelState
from interpose.agent.kernels import Kernels
from interpose.agent.launch import LiveLaunch, Tables
from interpose.model.record import CAPTURED, FLAGS_AT


def launch_entry(state: KernelState, kernels: Kernels, graphs: Graphs) -> Callable[[int, bytes], Resume | None]:
    """What the shim calls with a launch of this kernel."""
    process, tables = state.process, Tables(kernels, graphs)
    takes_all = all(selection.takes_all for selection in state.selections)
    hooks = [selection.hook for selection in state.selections]
    only_function = hooks[0].function if takes_all and len(hooks) == 1 else None

    def enter(address: int, data: bytes) -> Resume | None:
        # An __init__ would cost more than an empty hook, and Python finds set attributes sooner than defaults.
        launch = LiveLaunch()
        launch._tables = tables
        launch._process = process
        launch._state = state
        launch._address = address
        launch._data = data
        launch._edits = launch._dump = None
        launch._leases = ()
        captured = data[FLAGS_AT] & CAPTURED
        try:
            if only_function is not None and not captured:
                launch._hook = hooks[0]
                try:
                    result = only_function(launch)
                    if result is None and launch._edits is None and launch._dump is None and not launch._leases:
                        launch._address = 0
                        return None
                    launch.run_to_yield(hooks[0], result)
                except BaseException as error:
                    launch._edits = None
                    launch._failed(error)
            elif takes_all and not captured:
                launch.run_hooks(hooks)
            else:
                _run_selected(state, launch, bool(captured))
            launch.send_edits()
            if captured:
                launch.begin_capture()
        except BaseException as error:
            launch._hook = None
            launch._failed(error)
        if launch._waiting or launch._edits or launch._dump or launch._leases or captured:
            return launch.resume
        launch._address = 0
        return None

    return enter


def _run_selected(state: KernelState, launch: LiveLaunch, captured: bool) -> None:
    ordinal = launch._upcall.ordinal
    for selection in state.captured_selections if captured else state.selections:
        if launch.is_wanted_by(selection, ordinal):
            launch.run_noting_changes(selection.hook)
    state.note_launch(None if captured else ordinal)
