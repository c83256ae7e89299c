"""The store that a process's dumps share."""

from interpose.dumps.contents import Contents


def test_a_content_that_a_dump_holds_twice_gives_its_room_back_once(tmp_path):
    contents = Contents(tmp_path, 100)
    held = [contents.store(lambda offset, size: b"same", 4, tmp_path, "{}.bin", lambda: False) for _ in range(2)]
    assert contents.used == 4
    for content, name in held:
        contents.release(content, tmp_path / name)
    assert contents.used == 0
