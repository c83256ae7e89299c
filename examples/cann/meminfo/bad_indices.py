"""Runs the logging build of gather_kernel.cpp in place of the application's, and prints what it logged.

Build the kernel as gather.o, and with -DLOG_BAD_INDICES as gather_logging.o beside this file. Then:

    interpose run --hook bad_indices.py -- ./gather gather.o
"""

from pathlib import Path

import numpy

import interpose

RECORD = numpy.dtype([("position", "u4"), ("index", "i4")])
BLOCK_LOG = numpy.dtype([("count", "u8"), ("records", RECORD, 7)])


@interpose.on_launch("gather")
def log_bad_indices(launch: interpose.Launch):
    launch.swap(Path(__file__).with_name("gather_logging.o"))
    meminfo = launch.allocate(launch.grid[0] * BLOCK_LOG.itemsize)
    launch.append_pointer(meminfo)
    yield
    logs = meminfo.array(BLOCK_LOG)
    if total := logs["count"].sum():
        print(repr(numpy.concatenate([log["records"][: log["count"]] for log in logs])))
        launch.report(f"{total} indices lie outside the table")
