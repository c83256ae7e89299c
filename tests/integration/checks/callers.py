# -*- coding: utf-8 -*-  # noqa: UP009
"""Launches from awkward places, and prints before each what this Python itself says the stack is."""

import json
import sys
import threading
import traceback

from devices import Cann

device = Cann(sys.argv[1])
launch_call = device.library.aclrtLaunchKernelWithHostArgs


def spy(*arguments):
    here = sys._getframe().f_lineno + 3
    frames = [list(frame[:3]) for frame in traceback.extract_stack()[:-1]] + [[__file__, here, "spy"]]
    print(json.dumps(frames[::-1]))
    return launch_call(*arguments)


device.library.aclrtLaunchKernelWithHostArgs = spy


def generator():
    for _ in range(2):
        try:
            yield device.launch(
                "hold",
                0,
            )
        finally:
            pass


def in_thread():
    device.select(0)
    sorted([0], key=lambda word: device.launch("hold", word))


list(generator())
for name in ("/é.py", "/模型.py", "/\U0001f600.py"):
    exec(compile("pass\n" * 300 + "\n" * 700 + "device.launch('hold', 0)", name, "exec"))
threading.stack_size(256 << 10)  # too little for hooks, which then run on a spare stack
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
