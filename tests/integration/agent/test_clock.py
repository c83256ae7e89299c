"""The log's times come mostly from the processor's ticks, and reports compare them with the system's clock."""

from tests.bed.cache import REPOSITORY, check, tool


def test_the_clock_keeps_to_the_systems_however_the_thread_is_interrupted(tmp_path):
    sources = [REPOSITORY / "tests/apps/clock_error.c", REPOSITORY / "native/base/clock.c"]
    check(tool("gcc"), "-O2", "-iquote", REPOSITORY / "native", *sources, "-o", tmp_path / "clock_error")
    errors = [int(word) for word in check(tmp_path / "clock_error").split()]
    assert len(errors) == 3 and max(errors) < 1000
