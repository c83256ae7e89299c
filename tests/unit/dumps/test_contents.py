"""Storing a file costs the same however many dumps there are already."""

import os
import sys

from interpose.dumps.contents import Contents


def store(contents, dump, data):
    dump.mkdir(parents=True)
    return contents.store(lambda offset, size: data[offset : offset + size], len(data), dump, "{}.bin", lambda: False)


def calls_made_by(function):
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_a_content_that_many_dumps_share_is_linked_as_quickly_as_at_first(tmp_path):
    contents = Contents(tmp_path, 1 << 20)
    calls = [calls_made_by(lambda n=n: store(contents, tmp_path / f"dumps/{n}", b"code")) for n in range(200)]
    assert calls[-1] <= 1.5 * calls[5]
    assert next(tmp_path.glob("dumps/0/*")).stat().st_nlink == 200


def test_looking_into_other_ranks_is_bounded_and_starts_with_the_same_launch(tmp_path, monkeypatch):
    weights = os.urandom(64 << 10)
    for number in range(200):
        (tmp_path / f"other/dumps/{number}").mkdir(parents=True)
    store(Contents(tmp_path / "other", 1 << 20), tmp_path / "other/dumps/same", weights)
    links, link = [], os.link
    monkeypatch.setattr(os, "link", lambda *paths: links.append(paths) or link(*paths))
    contents = Contents(tmp_path / "own", 1 << 20)
    _, name = store(contents, tmp_path / "own/dumps/same", weights)
    assert (len(links), (tmp_path / "own/dumps/same" / name).stat().st_nlink) == (1, 2)
    store(contents, tmp_path / "own/dumps/next", weights[::-1])
    assert len(links) <= 20
