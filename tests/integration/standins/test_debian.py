"""Taking packages from Debian's development suites, when pins have gone too. It uses one small package of ROCm's."""

import ctypes

import pytest

from tests.bed import cache, debian

GONE = debian.Pin("experimental", "libroctx64-4", "0.1-gone")


@pytest.fixture(autouse=True)
def empty_cache_in_ci(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "CACHE", tmp_path)
    monkeypatch.setenv("INTERPOSE_TEST_EVERYTHING", "1")


def test_a_pin_that_has_gone_gives_the_current_version_which_is_downloaded_once(monkeypatch):
    announcement = r"testing with libroctx64-4 \d\S+ in place of 0.1-gone"
    with pytest.warns(UserWarning, match=announcement):
        tree = debian.unpack("gone", [GONE])
    with debian.trial(tree):
        assert ctypes.CDLL(str(tree.libraries / "libroctx64.so.4")).roctx_version_major() == 4

    monkeypatch.setattr(debian, "_apt_get", lambda *arguments: pytest.fail("apt-get was called again"))
    with pytest.warns(UserWarning, match=announcement):
        assert debian.unpack("gone", [GONE]) == tree


def test_a_failure_is_left_out_with_a_substitute_and_is_a_failure_with_the_pins(tmp_path):
    tree = debian.Tree(tmp_path)
    (tmp_path / "substitutes.txt").write_text("libfoo 2 in place of 1\n")
    with pytest.raises(pytest.skip.Exception, match=r"left out: .* libfoo 2 in place of 1"), debian.trial(tree):
        cache.check("false")
    (tmp_path / "substitutes.txt").write_text("")
    with pytest.raises(AssertionError), debian.trial(tree):
        cache.check("false")


def test_a_package_that_the_suite_lacks_is_left_out_by_name():
    with pytest.raises(pytest.skip.Exception, match=r"left out: .*(no version of libamdhip64-0|cannot be had)"):
        debian.unpack("absent", [debian.Pin("trixie-updates", "libamdhip64-0", "1")])


def test_a_list_that_no_trusted_key_has_signed_is_not_used(monkeypatch):
    monkeypatch.setattr(debian, "_KEYRING", debian._KEYRING.with_name("debian-archive-removed-keys.gpg"))
    with pytest.raises(pytest.skip.Exception, match=r"(?s)list of Debian's experimental cannot be had.*not signed"):
        debian.unpack("unsigned", [GONE])
