"""./build.sh clients: downloads the real clients, or runs a command where they run."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bed import hip_clients, npu_clients, pythons, rocm_clients, shell

ENVIRONMENTS = {"hip": (rocm_clients.environment, hip_clients.environment), "cann": (npu_clients.environment,)}


def download() -> None:
    """This needs no compiler, so apt-get may still be at work."""
    print("downloading the real clients, unless they are cached", file=sys.stderr)
    # Failures are dropped here: whatever needs the download tries again, and reports the cause.
    with ThreadPoolExecutor() as pool:
        for step in (
            rocm_clients.install,
            hip_clients.python,
            npu_clients.python,
            npu_clients.pto_library,
            pythons.with_old_torch,
        ):
            pool.submit(step)


def main() -> None:
    """The arguments are none, or a folder, a vendor and the command to run in that folder."""
    if sys.argv[1:]:
        folder, vendor, *command = sys.argv[1:]
        shell.run(folder, command, *ENVIRONMENTS[vendor])
    else:
        download()


if __name__ == "__main__":
    main()
