"""Saves the code, arguments and buffers of a launch."""

from interpose import Launch, Options, on_launch


def setup(options: Options) -> None:
    options.allow("graphs")
    in_graphs = options.switch("graphs", default=True)

    @on_launch(count=1, in_graphs=in_graphs)
    def dump(launch: Launch) -> None:
        if not (launch.captured and in_graphs):
            launch.dump()
