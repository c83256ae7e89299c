"""The manual's pages on dumps."""

import re
import shutil

from tests.bed import hip, pages, product
from tests.bed.cache import REPOSITORY
from tests.integration.dumps import tools


def mentioned(page):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", (REPOSITORY / page).read_text()))))


def test_the_examples_print_what_the_page_shows(tmp_path):
    shutil.copy(hip.program(hip.SAXPY), tmp_path / "saxpy")
    assert pages.run(REPOSITORY / "docs/dumps.md", tmp_path, hip.environment("5.2.3", latency=0)) == 10


def test_the_format_page_names_every_key(cann_dumps):
    manifest = product.manifest(cann_dumps["list"])
    parts = manifest["argument_block"], manifest["tiling"], manifest["buffers"][0], manifest["pointers"][0]
    assert {key for part in (manifest, *parts) for key in part} - mentioned("docs/dump-format.md") == set()


def test_the_page_names_every_key_of_the_reports(cann_dumps):
    [replay] = tools.replays(tools.on_cann(), (cann_dumps["plain"], "--set", "tiling[0]=1", "--dtype", "2=float32"))
    diff = tools.offline("diff", cann_dumps["plain"], cann_dumps["null"], "--json")
    keys = {*replay.report, *replay.buffers["arg2"], *diff.report, *diff.buffers["arg2"]}
    assert keys - mentioned("docs/dumps.md") == set()
