"""Takes a watched launch to its hooks. Every line here is paid for at each one: benchmarks/ measures it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from interpose.agent.events import Resume
from interpose.agent.kernel_state import Site
from interpose.agent.launch import LiveLaunch
from interpose.model.record import CAPTURED, FLAGS_AT

if TYPE_CHECKING:
    from interpose.agent.dispatch import Dispatcher


def entrance(dispatcher: Dispatcher, site: Site) -> Callable[[int, bytes], Resume | None]:
    """What the shim calls with a launch of this kernel."""
    process = site.process
    takes_all = all(selection.takes_all for selection in site.selections)
    hooks = [selection.hook for selection in site.selections]
    only_function = hooks[0].function if takes_all and len(hooks) == 1 else None

    def enter(address: int, data: bytes) -> Resume | None:
        # An __init__ would cost more than an empty hook, and Python finds set attributes sooner than defaults.
        launch = LiveLaunch()
        launch._dispatcher = dispatcher
        launch._process = process
        launch._site = site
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
                _run_selected(site, launch, bool(captured))
            launch.send_edits()
        except BaseException as error:
            launch._hook = None
            launch._failed(error)
        if launch._waiting or launch._edits or launch._dump or launch._leases or captured:
            return launch.resume
        launch._address = 0
        return None

    return enter


def _run_selected(site: Site, launch: LiveLaunch, captured: bool) -> None:
    ordinal = launch._upcall.ordinal
    for selection in site.captured_selections if captured else site.selections:
        launch._hook = selection.hook
        try:
            wanted = selection.wants(launch, ordinal)
        except Exception as error:
            launch._failed(error)
            continue
        if wanted:
            launch.run_hooks([selection.hook])
    if site.plan and not captured:
        site.plan.next_wanted = site.next_wanted(ordinal + 1)
