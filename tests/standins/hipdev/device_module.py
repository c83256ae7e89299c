"""`torch.hipdev`, which has the most used parts of `torch.cuda`."""

import ctypes
import os
import sys

import torch
from torch.accelerator import (  # noqa: F401
    current_stream,
    empty_cache,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
    synchronize,
)

Event, Stream = torch.Event, torch.Stream


def register(_torch):
    torch.utils.rename_privateuse1_backend("hipdev")
    ctypes.CDLL(os.environ["HIPDEV_LIBRARY"]).hipdev_register()
    torch._register_device_module("hipdev", sys.modules[__name__])
    torch.utils.generate_methods_for_privateuse1_backend()


def is_available():
    return True


def is_initialized():
    return True


def device_count():
    return 1


def current_device():
    return 0


def current_raw_stream():
    return current_stream().stream_id


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    """Random numbers come from the CPU's generator, which torch.manual_seed also seeds."""
