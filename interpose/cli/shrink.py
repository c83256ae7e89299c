"""interpose shrink: write a smaller dump that replays the same."""

import argparse
import json
import os
from pathlib import Path

from interpose.cli.replay import add_shared_arguments, plan_of
from interpose.errors import InputError
from interpose.text import byte_count, counted, printable

_LEFT_OUT = "the memory that shrink left out, since the kernel does not need it for these inputs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the new dump's folder")
    add_shared_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from interpose.dumps import reproducer
    from interpose.dumps.views import tensors
    from interpose.progress import progress
    from interpose.replay.shrink import Shrinker
    from interpose.replay.trials import Trials

    output = arguments.output
    if os.path.lexists(output) and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output} exists already: remove it, or give -o another folder")
    plan = plan_of(arguments)
    reproducer.check_complete(plan.dump)
    with progress("Replaying with less memory") as task:
        shrinker = Shrinker(Trials(plan, task))
        excerpt = shrinker.shrink()
        excerpt.write(output, _LEFT_OUT)
    before, after = (sum(region.size for region in each.manifest.buffers) for each in (plan.dump, excerpt))
    buffers = [{"name": view.name, "size": view.size} for view in tensors(excerpt.manifest)]
    fault = shrinker.baseline.fault
    if arguments.json:
        sizes = {"size_before": before, "size": after, "replays": task.done}
        print(json.dumps({"dump": str(output), **sizes, "fault": fault, "buffers": buffers}, indent=2))
        return 0
    memory = f"{byte_count(after)} of {byte_count(before)} of memory"
    print(printable(f"wrote {output}: {memory}, found in {counted(task.done, 'replay')}"))
    print(printable(f"it gives the same fault: {fault}" if fault else "it gives the same results"))
    return 0
