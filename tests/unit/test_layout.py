"""The rules that keep the package readable: the order of its parts, no circles, and where vendors are named."""

import ast
import re
import sys
from graphlib import TopologicalSorter

import interpose
from interpose.runtimes.shim import RUNTIMES
from tests.bed.cache import REPOSITORY

SOURCES = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (REPOSITORY / "interpose").rglob("*.py")
}
# The public names, and the command line's start.
ENTRY_POINTS = ("interpose", "interpose.__main__")


def imports(module):
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in inner)


def part(module):
    name = module.split(".")[1]
    return name if (REPOSITORY / "interpose" / name).is_dir() else "top"


def modules_in(*parts):
    return [module for module in SOURCES if module not in ENTRY_POINTS and (not parts or part(module) in parts)]


def test_each_part_imports_only_those_above_it_in_the_architecture_page():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    order = ["top", *re.findall(r"^\| `interpose/(\w+)/` \|", page, re.MULTILINE)]
    assert set(order) == set(map(part, modules_in()))
    wrong = [
        f"{module} imports {other}"
        for module in modules_in()
        for other in imports(module)
        if other.startswith("interpose.") and order.index(part(other)) > order.index(part(module))
    ]
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    order = list(TopologicalSorter({module: set(imports(module)) for module in SOURCES}).static_order())
    assert order.index("interpose.errors") < order.index("interpose.cli.main")


def test_built_in_hooks_and_checks_use_only_the_public_interface():
    for module in modules_in("hooks", "checks"):
        for other in imports(module):
            is_own = other.startswith(f"interpose.{part(module)}.")
            assert is_own or other == "interpose" or other.split(".")[0] in {"numpy", *sys.stdlib_module_names}, module
        for node in ast.walk(SOURCES[module]):
            if isinstance(node, ast.ImportFrom) and node.module == "interpose":
                assert {alias.name for alias in node.names} <= set(dir(interpose)), module
            elif isinstance(node, ast.Attribute) and re.fullmatch(r"_(?!replace|asdict)[a-z]\w*", node.attr):
                assert ast.unparse(node.value) == "self", f"{module} uses {ast.unparse(node)}"


def test_vendor_differences_end_in_runtimes_and_binaries():
    call_name = re.compile(r"(hip|rts?|aclrt)[A-Z]\w*(?<!_t)")
    for module in modules_in():
        if part(module) == "binaries" or module == "interpose.runtimes.shim":
            continue
        own = module.split(".")[2:3] if part(module) == "runtimes" else []
        foreign = tuple(f"interpose.runtimes.{name}" for name in RUNTIMES if [name] != own)
        assert not any(other.startswith(foreign) for other in imports(module)), module
        texts = [node.value for node in ast.walk(SOURCES[module]) if isinstance(node, ast.Constant)]
        named = [text for text in texts if text in RUNTIMES or call_name.fullmatch(str(text))]
        assert set(own) & set(RUNTIMES) or part(module) == "datatypes" or named == [], module
