"""Runs the logging build of gather.hip's kernel in place of the application's, and prints what it logged.

In this folder:

    hipcc gather.hip -o gather
    hipcc gather.hip --genco -DLOG_BAD_INDICES -o gather_logging.hsaco
    interpose run --hook bad_indices.py -- ./gather
"""

from pathlib import Path

import numpy

import interpose

RECORD = numpy.dtype([("position", "u4"), ("index", "i4")])
LOG = numpy.dtype([("count", "u4"), ("records", RECORD, 15)])


@interpose.on_launch("gather")
def log_bad_indices(launch: interpose.Launch):
    launch.swap(Path(__file__).with_name("gather_logging.hsaco"))
    meminfo = launch.allocate(LOG.itemsize)
    launch.append_pointer(meminfo)
    yield
    (log,) = meminfo.array(LOG)
    if log["count"]:
        print(repr(numpy.sort(log["records"][: log["count"]])))
        launch.report(f"{log['count']} indices lie outside the table")
