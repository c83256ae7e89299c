import inspect
import re
import shutil

import pytest

import interpose
from tests.bed import cann, hip, pages
from tests.bed.cache import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("name", "section"), [("README.md", "Hooks"), ("docs/guide.md", None), ("docs/hooks.md", None)]
)
def test_the_examples_print_what_the_page_shows(tmp_path, name, section):
    """tests/clients/test_readme.py runs the rest of the README."""
    program, kernel = cann.example()
    files = {"saxpy": hip.program(hip.SAXPY), "add_custom": program, "add_custom.o": kernel}
    files |= {"add_tiling.h": cann.EXAMPLE / "add_tiling.h", "saxpy_fixed.hsaco": hip.code_object(hip.SAXPY)}
    for copy, original in files.items():
        shutil.copy(original, tmp_path / copy)
    for_hip, for_cann = hip.environment("6.3.3"), cann.environment("9.2")
    libraries = f"{for_hip['LD_LIBRARY_PATH']}:{for_cann['LD_LIBRARY_PATH']}"
    assert pages.run(REPOSITORY / name, tmp_path, for_hip | for_cann | {"LD_LIBRARY_PATH": libraries}, section)


def test_the_readme_lists_every_page():
    manual = PAGES[0].read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in manual] == []


def test_the_hook_reference_names_the_whole_api():
    page = (REPOSITORY / "docs/hooks.md").read_text()
    mentioned = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    public = {name: getattr(interpose, name) for name in dir(interpose)}
    for_hooks = {name: value for name, value in public.items() if ".model." in value.__module__}
    classes = [value for value in for_hooks.values() if inspect.isclass(value)]
    ours = [base for kind in classes for base in kind.__mro__ if base.__module__.startswith("interpose")]
    members = {name for kind in ours for name in (*vars(kind), *vars(kind).get("__annotations__", ()))}
    assert {name for name in (*for_hooks, *members) if not name.startswith("_")} - mentioned == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
