"""Fills the cache with the suite's large downloads, side by side. ./build.sh test runs this while apt-get works."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bed import corpus, hip, platforms

if __name__ == "__main__":
    print("downloading the runtimes and packages that the tests read, unless they are cached", file=sys.stderr)
    # Failures are dropped here: the test that needs the download tries again, and reports the cause.
    with ThreadPoolExecutor(4) as pool:
        pool.submit(hip.library, "6.3.3")
        pool.submit(hip.newest_packages)
        for name in corpus.WHEELS:
            pool.submit(corpus.package, name)
        pool.submit(platforms.arm64_root)
        pool.submit(platforms.old_glibc)
