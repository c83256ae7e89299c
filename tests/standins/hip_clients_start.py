"""The HIP clients' Python imports this at its start. It adapts Triton and PyTorch once a program imports them."""

import sys

AFTER_IMPORT = {
    "torch": "tests.standins.hipdev.device_module:register",
    "triton.backends.amd.compiler": "tests.standins.triton.compiler:patch_backend",
    "triton.backends.amd.driver": "tests.standins.triton.driver:patch",
    "triton.compiler.compiler": "tests.standins.triton.compiler:patch_cache_hits",
}


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in AFTER_IMPORT:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader
        from pkgutil import resolve_name

        class Loader(SourceFileLoader):
            def exec_module(self, module):
                super().exec_module(module)
                resolve_name(AFTER_IMPORT[name])(module)

        if spec := PathFinder.find_spec(name, path):
            spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
