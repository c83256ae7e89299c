"""A Python without a shared library cannot be embedded. That is said, and the application runs as it would."""

import shutil
import sys
import sysconfig

import pytest

from interpose.errors import InputError
from interpose.launcher import installation
from tests.bed import product
from tests.bed.cache import REPOSITORY
from tests.integration.installing import main_job


def test_the_commands_name_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path / "lib"))
    with pytest.raises(InputError, match=r"has no shared library .* install libpython3\.\d+; .* --enable-shared"):
        installation.libpython()


def test_a_bare_preload_says_so_once_and_takes_no_other_libpython(tmp_path):
    package = tmp_path / "lib/python3.11/site-packages/interpose"
    package.mkdir(parents=True)
    for library in (REPOSITORY / "interpose").glob("*.so"):
        shutil.copy(library, package)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3.11").touch(mode=0o755)
    program, variables = main_job.example("cann")
    result = product.call(*program, env=variables | {"LD_PRELOAD": str(package / "libinterpose.so")}, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "add_custom: 256 of 256 sums are correct\n")
    [message] = result.stderr.splitlines()
    assert message.startswith("interpose: cannot find the Python and libpython") and "interpose env --shim" in message
