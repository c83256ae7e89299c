"""Points Triton's AMD driver at `torch.hipdev` wherever it would ask `torch.cuda`. It imports torch only if it must."""

import sys


def patch(module):
    class Changes:
        def __init__(self):
            self.utils, self.launcher_cls = module.HIPUtils(), module.HIPLauncher

        @staticmethod
        def is_active():
            return True

        def get_current_device(self):
            return 0

        def set_current_device(self, device):
            assert device == 0, "hipdev has one device"

        def get_current_stream(self, device=None):
            hipdev = getattr(sys.modules.get("torch"), "hipdev", None)
            return hipdev.current_raw_stream() if hipdev else 0

        def get_device_interface(self):
            import torch

            return torch.hipdev

        def get_active_torch_device(self):
            import torch

            return torch.device("hipdev", 0)

        def get_empty_cache_for_benchmark(self):
            import torch

            # Autotuning clears this before each run. Triton's 256 MiB would only slow the tests down.
            return torch.empty(1024, dtype=torch.int, device="hipdev")

    for name, method in vars(Changes).items():
        if callable(method):
            setattr(module.HIPDriver, name, method)
