"""Runs the interpose commands of a JSON list in one process, which saves starting Python for each."""

import contextlib
import io
import json
import sys

from interpose.cli.main import main


def run(words):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = main([str(word) for word in words])
    return status, stdout.getvalue(), stderr.getvalue()


if __name__ == "__main__":
    print(json.dumps([run(words) for words in json.load(sys.stdin)]))
