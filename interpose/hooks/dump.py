"""Saves the code, arguments and buffers of a launch."""

from interpose import GraphLaunch, Launch, Options, on_graph_launch, on_launch

_captured: set[int] = set()


@on_launch(count=1)
def dump(launch: Launch) -> None:
    if launch.captured:
        _captured.add(launch.index)
    launch.dump()


def dump_in_graph(graph: GraphLaunch) -> None:
    for launch in graph.launches:
        if launch.index in _captured:
            launch.dump()


def setup(options: Options) -> None:
    options.allow("graphs")
    if options.switch("graphs", default=False):
        on_graph_launch(dump_in_graph)
