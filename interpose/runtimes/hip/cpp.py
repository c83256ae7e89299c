"""HIP's share of an exported C++ program."""

from interpose.binaries import Image
from interpose.model.manifest import Manifest
from interpose.runtimes.hip.attributes import cluster
from interpose.runtimes.runtime import CppParts
from interpose.templates import c_string, template


def cpp_parts(manifest: Manifest, image: Image) -> CppParts:
    geometry, kernel = manifest.launch.geometry, image.kernel(manifest.launch.kernel.symbol)
    sizes = {"grid": geometry.grid, "block": geometry.block, "work_items": geometry.work_items or ()}
    attributes = manifest.launch.attributes
    sizes["cluster"] = cluster(attributes) or ()
    offsets = [parameter.offset for parameter in (kernel and kernel.parameters) or ()]
    launch = "launch.cpp.in"
    if sizes["cluster"]:
        launch = "launch_in_clusters.cpp.in"
    elif "cooperative" in attributes:
        launch = "launch_cooperatively.cpp.in"
    elif geometry.has_partial_blocks:
        launch = "launch_by_work_items.cpp.in"
    values = {
        **{key: ", ".join(map(str, numbers)) for key, numbers in sizes.items()},
        "shared_memory": geometry.shared_memory,
        "parameters": ", ".join(f"&arguments[{offset}]" for offset in offsets) or "nullptr",
        "cooperative": attributes.get("cooperative", 0),
        "target": c_string(image.target),
    }
    source = "".join(template(__file__, name).substitute(values) for name in ("device.cpp.in", launch))
    return CppParts(source, template(__file__, "Makefile").template, "data/code.hsaco")
