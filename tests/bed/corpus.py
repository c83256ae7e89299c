"""Real packages with device code in them, pinned. They are only read, never installed or run."""

from pathlib import Path

from tests.bed.cache import missing, wheel

WHEELS = {
    "jax-rocm7-plugin": "0.10.2",  # CCOB version 3, 27 targets
    "pennylane-lightning-amdgpu": "0.45.0",  # many plain bundles, pointers inside structs
    "ops-rec": "2.10.0",  # Ascend, rich metadata, kernels embedded in host libraries
    "mx-driving": "26.2.0.post2",  # Ascend, many small objects, sparse metadata
}


def package(name):
    """The folder that holds a pinned wheel's contents."""
    return wheel(name, WHEELS[name]) / "unpacked"


def wheel_file(name):
    return next(wheel(name, WHEELS[name]).glob("*.whl"))


def files(name, pattern):
    """A pinned wheel's files whose names match, at any depth, in a fixed order."""
    found = sorted(package(name).rglob(pattern))
    assert found, f"{name} has no {pattern}"
    return found


def rocrand():
    """Debian's rocRAND 5.3.3: one plain bundle of seven version 4 code objects, with xnack variants."""
    return next(Path("/usr/lib").glob("*/librocrand.so.1.1"), None) or missing("Debian's librocrand1")
