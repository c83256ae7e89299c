"""Makes Triton's AMD back end leave a CPU twin for every code object that it builds or takes from its cache."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

from tests.standins.hsa import twins
from tests.standins.triton import host_ir


def build_twin(device_ir, code_object, wave_size):
    """Twins are kept beside the library that they call, and linked into the folder where the HSA stand-in looks."""
    from triton._C import libtriton

    library = Path(os.environ["TRITON_STANDIN_LIBRARY"])
    twin = library.with_name(twins.library_name(code_object))
    link = Path(os.environ["HSA_STANDIN_TWINS"], twin.name)
    if twin.exists() and link.resolve() == twin.resolve():
        return
    # Only Triton's own LLVM is new enough to read its IR. A CPU without FMA gives every build the same rounding.
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):  # Triton's init_targets leaves the CPU out
        getattr(ctypes.CDLL(libtriton.__file__), f"LLVMInitializeX86{part}")()
    text = host_ir.rewrite(device_ir, wave_size)
    compiled = libtriton.llvm.translate_to_asm(
        text, "x86_64-unknown-linux-gnu", "x86-64-v2", "", [], False, True, False
    )
    with tempfile.TemporaryDirectory(dir=library.parent) as name:
        folder = Path(name)
        (folder / "twin.o").write_bytes(compiled)
        linking = ["-shared", "-Wl,-Bsymbolic,-z,defs", "twin.o", library, "-lm", "-o", "twin.so"]
        subprocess.run(["gcc", *linking], cwd=folder, env={"PATH": os.defpath}, check=True)
        (folder / "twin.so").replace(twin)
        (folder / "link").symlink_to(twin)
        (folder / "link").replace(link)


def patch_backend(module):
    """Covers also those who call the two last stages themselves, with IR of their own."""
    backend, sources = module.HIPBackend, {}
    make_amdgcn, make_hsaco = backend.make_amdgcn, backend.make_hsaco

    def remember_ir(device_ir, metadata, options):
        assembly = make_amdgcn(device_ir, metadata, options)
        sources[assembly] = device_ir
        return assembly

    def add_twin(assembly, metadata, options):
        code_object = make_hsaco(assembly, metadata, options)
        if assembly not in sources:
            raise RuntimeError("a kernel can compute on the CPU only from its LLVM IR, and this assembly has none")
        build_twin(sources[assembly], code_object, options.warp_size)
        return code_object

    backend.make_amdgcn, backend.make_hsaco = staticmethod(remember_ir), staticmethod(add_twin)


def patch_cache_hits(module):
    construct = module.CompiledKernel.__init__

    def construct_with_twin(kernel, *arguments, **keywords):
        construct(kernel, *arguments, **keywords)
        if "hsaco" in kernel.asm and "llir" in kernel.asm:
            build_twin(kernel.asm["llir"], kernel.asm["hsaco"], kernel.metadata.warp_size)

    module.CompiledKernel.__init__ = construct_with_twin
