"""torch_locking.py LIBRARY: the thread that has the GIL waits for a module's first operator. See locking.c."""

import ctypes
import sys
import threading
import time
from pathlib import Path

import torch

without_gil, with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
libtorch = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))


def hold_the_gil():
    without_gil.wait_until_locked()
    with_gil.pass_the_lock()


class Locking(torch.nn.Module):
    def forward(self):
        print(without_gil.run_operator(libtorch.aoti_torch_empty_strided, libtorch.aoti_torch_zero_))


class Later(torch.nn.Module):
    def forward(self, x):
        return x + x


x = torch.ones(4).to("hipdev")
thread = threading.Thread(target=hold_the_gil)
thread.start()
Locking()()
thread.join()
time.sleep(0.5)  # all who waited for the GIL get their turn
Later()(x)
