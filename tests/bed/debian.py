"""Packages from newer Debian suites, unpacked into the cache and made to load here. Nothing is installed.

These suites hold one version of a package, so every pin will go one day. The suite's current version then takes its
place. If that cannot be had or cannot run, the tests that need it are left out: an upload to Debian must not fail CI.
"""

import contextlib
import getpass
import platform
import subprocess
import tempfile
import urllib.parse
import warnings
from dataclasses import dataclass
from pathlib import Path

from tests.bed import symbol_versions
from tests.bed.cache import cached, check, left_out, missing, tool

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_SUBSTITUTES = "substitutes.txt"


@dataclass(frozen=True)
class Pin:
    suite: str
    package: str
    version: str


@dataclass(frozen=True)
class Tree:
    """Unpacked packages."""

    root: Path

    @property
    def libraries(self):
        return self.root / "usr/lib/x86_64-linux-gnu"

    @property
    def headers(self):
        return self.root / "usr/include"

    @property
    def substitutes(self):
        """A line for each package that was taken in another version than its pin."""
        return (self.root / _SUBSTITUTES).read_text().splitlines()


def unpack(name, pins, *, optional_imports=()):
    """The Tree of these packages. For `optional_imports`, see symbol_versions.lower."""

    def fill(root):
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            archives = {pin: _download(pin, Path(scratch)) for pin in pins}
            substitutes = [
                f"{pin.package} {version} in place of {pin.version}\n"
                for pin, archive in archives.items()
                if (version := _version(archive)) != pin.version
            ]
            (root / _SUBSTITUTES).write_text("".join(substitutes))
            with trial(Tree(root)):
                for archive in archives.values():
                    _extract(archive, root)
        for path in root.rglob("*"):
            if not path.is_symlink() and path.is_file() and (".so" in path.suffixes or path.parent.name == "bin"):
                symbol_versions.lower(path, optional_imports)

    tree = Tree(cached(f"debian-{name}", [pins, optional_imports, Path(symbol_versions.__file__)], fill))
    for substitute in tree.substitutes:
        warnings.warn(f"testing with {substitute}", stacklevel=1)
    return tree


@contextlib.contextmanager
def trial(*trees):
    """Around a first use of the trees. A failure with pinned versions is ours; with others, the test is left out."""
    substitutes = ", ".join(line for tree in trees for line in tree.substitutes)
    try:
        yield
    except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
        if not substitutes:
            raise
        left_out(f"Debian now has {substitutes}, which cannot run here ({error})")


def _download(pin, scratch):
    choices = [(pin.suite, f"{pin.package}={pin.version}"), (pin.suite, f"{pin.package}/{pin.suite}")]
    if pin.suite == "experimental":  # a package leaves experimental when sid catches up
        choices.append(("sid", f"{pin.package}/sid"))
    for suite, request in choices:
        result = _apt_get(suite, scratch, "download", request)
        if result.returncode == 0:
            return next(scratch.glob(f"{pin.package}_*.deb"))
    left_out(f"Debian's {pin.suite} gave no version of {pin.package} ({result.stderr.strip()})")


def _apt_get(suite, scratch, *arguments):
    """With sources and lists of its own, so that it takes no root and leaves the machine's apt as it is."""
    state = scratch / suite
    settings = [f"Dir::Etc::SourceList={state / 'sources.list'}", "Dir::Etc::SourceParts=-", f"Dir::Cache={state}"]
    settings += [f"Dir::State::Lists={state / 'lists'}", "Dir::State::status=/dev/null", "Acquire::Languages=none"]
    settings += [f"APT::Sandbox::User={getpass.getuser()}", "Acquire::Retries=3"]

    def run(*words):
        command = [tool("apt-get"), "-qq", "-c", state / "apt.conf", *(f"-o{setting}" for setting in settings), *words]
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True)

    if not state.exists():
        (state / "lists/partial").mkdir(parents=True)
        # In container images, an update's hooks delete the files that the machine's own apt-get is installing.
        (state / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
        (state / "sources.list").write_text(f"deb [arch=amd64 signed-by={_KEYRING}] {_mirror()} {suite} main\n")
        update = run("update", "--error-on=any")
        if update.returncode:
            left_out(f"the signed package list of Debian's {suite} cannot be had ({update.stderr.strip()})")
    return run(*arguments)


def _mirror():
    """Where this machine gets the packages of its own Debian release."""
    system = platform.freedesktop_os_release()
    query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Identifier: Packages", "Component: main"]
    mirrors = check(tool("apt-get"), *query, f"Release: {system.get('VERSION_CODENAME')}").split()
    return mirrors[0] if system["ID"] == "debian" and mirrors else missing("a Debian mirror among apt's sources")


def _version(archive):
    """apt-get names a file PACKAGE_VERSION_ARCHITECTURE.deb."""
    return urllib.parse.unquote(archive.name.split("_")[1])


def _extract(archive, root):
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as contents:
        check("tar", "-x", "-C", root, "--exclude=./usr/share", stdin=contents.stdout)
    assert contents.returncode == 0, f"dpkg-deb cannot read {archive.name}"
