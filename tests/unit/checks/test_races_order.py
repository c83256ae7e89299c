"""The vector clocks, against a graph that holds every step and is searched anew for every question."""

import random
import tracemalloc
from collections import Counter, defaultdict

import pytest

from interpose.checks.races_order import History, Order, Timeline


class BruteForce:
    """A node for each step. What the host has waited for comes before every later node."""

    def __init__(self):
        self.parents = []
        self.last = {}  # by stream; None is the host
        self.events = {}
        self.unknown_waits = set()
        self.maybe_finished = set()
        self.accesses = []

    def node(self, stream, *more):
        self.parents.append([each for each in (self.last.get(stream), self.last.get(None), *more) if each is not None])
        self.last[stream] = len(self.parents) - 1
        return self.last[stream]

    def past(self, node):
        seen, todo = set(), [node] * (node is not None)
        while todo:
            if (node := todo.pop()) not in seen:
                seen.add(node)
                todo += self.parents[node]
        return seen

    def wait(self, stream, target):
        before = self.past(self.last.get(None))
        node = self.node(stream, target)
        if stream is None and (self.past(node) - before) & self.unknown_waits:
            self.wait_for_unknown(None)

    def wait_for_unknown(self, stream):
        if stream is None:
            self.maybe_finished |= set(range(len(self.parents)))
        else:
            self.unknown_waits.add(self.node(stream))

    def signal(self, stream):
        self.maybe_finished |= self.past(self.last.get(stream))

    def run(self, stream, start, end, writes, kind):
        """For each earlier access that conflicts and is not ordered, whether that is sure."""
        node = self.node(stream)
        past, finished, found = self.past(node), self.past(self.last.get(None)), {}
        for earlier, *access in self.accesses:
            _, other_start, other_end, wrote, _ = access
            if (
                earlier not in past
                and (writes or wrote)
                and set(range(start, end)) & set(range(other_start, other_end))
            ):
                between = (past ^ self.past(earlier)) & self.unknown_waits - finished
                found[tuple(access)] = not between and earlier not in self.maybe_finished  # the latest stays
        self.accesses.append((node, stream, start, end, writes, kind))
        return found

    def free(self, start, end):
        self.accesses = [each for each in self.accesses if each[3] <= start or end <= each[2]]


def compare(seed):
    rng, brute, order = random.Random(seed), BruteForce(), Order()
    history, recorded, verdicts = History(most=1 << 16), {}, Counter()
    history._next_sweep = 5
    timelines = defaultdict(Timeline, {None: None})
    streams = list(range(rng.randint(2, 5)))
    steps = ["run"] * 8 + ["record", "wait"] * 3 + ["join", "free"] + ["unknown", "signal"] * (seed % 2)
    for _ in range(70):
        step, stream, event = rng.choice(steps), rng.choice(streams), rng.randrange(3)
        waiter = None if rng.random() < 0.15 else stream
        start = rng.randrange(0, 100, 5)
        end = start + rng.choice((1, 5, 8, 9, 70))
        if step == "run":
            access = (start, end, rng.random() < 0.5, rng.randrange(2))
            moment = order.run(timelines[waiter])
            found = history.unordered(moment, *access[:3])
            sure = {what: order.doubt(earlier, moment) is None for earlier, what in found}
            assert sure == brute.run(waiter, *access), seed
            if waiter is not None:
                history.add(moment, *access, (waiter, *access))
            verdicts.update(sure.values() or ["none"])
        elif step == "record":
            recorded[event], brute.events[event] = order.record(timelines[stream]), brute.last.get(stream)
        elif step == "wait":
            order.wait(timelines[waiter], recorded.get(event, {}))
            brute.wait(waiter, brute.events.get(event))
        elif step == "join":
            other = rng.choice(streams)
            order.wait(timelines[waiter], order.record(timelines[other]))
            brute.wait(waiter, brute.last.get(other))
        elif step == "unknown":
            order.wait_for_unknown(timelines[waiter], "a call")
            brute.wait_for_unknown(waiter)
        elif step == "signal":
            order.signal(timelines[stream], "a call")
            brute.signal(stream)
        else:
            history.forget(start, end)
            brute.free(start, end)
    return verdicts


def test_the_clocks_agree_with_a_search_of_all_steps():
    verdicts = sum(map(compare, range(300)), Counter())
    assert min(verdicts[True], verdicts[False], verdicts["none"]) > 1000


def test_a_graphs_nodes_are_ordered_by_its_edges_alone_and_the_whole_graph_by_its_stream():
    rng, order, history, stream = random.Random(0), Order(), History(), Timeline()
    for turn in range(200):
        parents = [rng.sample(range(node), min(node, rng.randrange(3))) for node in range(rng.randrange(12))]
        ancestors = []
        for node, branch in enumerate(order.branch_out(stream, parents)):
            ancestors.append(set(parents[node]).union(*(ancestors[parent] for parent in parents[node])))
            moment = order.run(branch)
            found = {what for _, what in history.unordered(moment, 0, 1, True)}
            assert found == {(turn, other) for other in range(node) if other not in ancestors[node]}
            history.add(moment, 0, 1, True, node, (turn, node))


@pytest.mark.parametrize("host_waits", [True, False])
def test_memory_stays_flat_with_ever_new_addresses_and_streams(host_waits):
    order, history, lasting = Order(), History(most=200), Timeline()

    def work(steps):
        for step in steps:
            stream = Timeline() if host_waits else lasting
            order.wait(stream, order.record(lasting))
            history.add(order.run(stream), 8 * step, 8 * step + 8, True, "kind", None)
            order.wait(lasting, order.record(stream))
            if host_waits:
                order.wait(None, order.record(stream))

    tracemalloc.start()
    work(range(500))
    early = tracemalloc.get_traced_memory()[1]
    work(range(500, 4000))
    late = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert late < 1.5 * early
    assert (history.lost == 0) == host_waits
