"""The Chinese README stays in step with the English one."""

import re

import pytest

from tests.bed.cache import REPOSITORY

ENGLISH, CHINESE = ((REPOSITORY / name).read_text(encoding="utf-8") for name in ("README.md", "README.zh.md"))
SHARED = {
    "code blocks": r"(?ms)^```\w*\n.*?^```$",
    "inline code": r"`[^`\n]+`",
    "links": r"\]\((?!README)([^)]+)\)",
    "numbers": r"\d+(?:[.,]\d+)*",
}


@pytest.mark.parametrize("kind", SHARED)
def test_both_have_the_same(kind):
    without_comments = (re.sub(r"  +# .*", "", page) for page in (ENGLISH, CHINESE))
    english, chinese = (sorted(re.findall(SHARED[kind], page)) for page in without_comments)
    assert english
    assert chinese == english


def test_each_links_to_the_other():
    assert "](README.zh.md)" in ENGLISH
    assert "](README.md)" in CHINESE
