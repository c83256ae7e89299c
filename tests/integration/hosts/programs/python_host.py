"""Launches through PLUGIN, a build of plugin.c, in each state that the application's own interpreter can be in."""

import atexit
import ctypes
import multiprocessing
import os
import signal
import threading

import numpy

holding_gil, releasing_gil = ctypes.PyDLL(os.environ["PLUGIN"]), ctypes.CDLL(os.environ["PLUGIN"])


class AddsWhenCollected:
    def __del__(self, add=holding_gil.plugin_add):
        add()


def in_worker_while_holding_gil():
    libc, thread = ctypes.PyDLL(None), ctypes.c_void_p()
    assert libc.pthread_create(ctypes.byref(thread), None, holding_gil.plugin_add, None) == 0
    assert libc.pthread_join(thread, None) == 0


def in_threads():
    threads = [threading.Thread(target=library.plugin_add) for library in (holding_gil, releasing_gil)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_forked_child():
    child = multiprocessing.get_context("fork").Process(target=holding_gil.plugin_add)
    child.start()
    child.join()
    print("the child ended with", child.exitcode)


in_worker_while_holding_gil()
holding_gil.plugin_add()
releasing_gil.plugin_add()
in_threads()
in_forked_child()
in_worker_while_holding_gil()
atexit.register(holding_gil.plugin_add)
during_finalisation = AddsWhenCollected()
print("numpy", numpy.__version__, (numpy.ones((200, 200)) @ numpy.ones((200, 200))).sum())
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("Ctrl-C is still ours")
