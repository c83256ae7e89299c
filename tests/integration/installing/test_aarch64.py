"""The main job on aarch64, which most Ascend servers are, under qemu-user."""

import shutil

from tests.bed import cann, platforms, product
from tests.bed.cache import REPOSITORY, tool
from tests.integration.installing import arm64, main_job


def virtual_environment(folder, root):
    """What venv and pip would make; under emulation they take minutes. Returns the shim's path."""
    python = f"python{platforms.ARM64_PYTHON}"
    package = folder / "lib" / python / "site-packages/interpose"
    shutil.copytree(REPOSITORY / "interpose", package)
    shutil.copytree(arm64.libraries(), package, dirs_exist_ok=True)
    (folder / "bin").mkdir()
    (folder / "bin" / python).symlink_to(root / "usr/bin" / python)
    (folder / "pyvenv.cfg").write_text(f"home = {root / 'usr/bin'}\ninclude-system-site-packages = true\n")
    return package / "libinterpose.so"


def test_a_cann_program_is_dumped_and_hooked(tmp_path):
    root = platforms.arm64_root()
    shim = virtual_environment(tmp_path / "venv", root)
    hook = REPOSITORY / "examples/hook_package/interpose_peaks.py"
    (tmp_path / "hooks.toml").write_text(main_job.CONFIG.format(hook=hook))
    variables = cann.environment("9.2", compiler=arm64.COMPILER) | {"INTERPOSE_CONFIG": "hooks.toml"}
    # As with a conda environment's lib/ on the path: this one is not for Debian's Python.
    (tmp_path / f"libpython{platforms.ARM64_PYTHON}.so.1.0").write_text("another build")
    variables["LD_LIBRARY_PATH"] += f":{tmp_path}"
    qemu = [tool("qemu-aarch64"), "-L", root, "-E", f"LD_PRELOAD={shim}"]
    result = product.call(*qemu, *cann.example(arm64.COMPILER), env=variables, cwd=tmp_path)
    main_job.check("cann", result, tmp_path / "out")
