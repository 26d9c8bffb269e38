"""The `pilothouse` command, run as a user runs it."""

import os
import subprocess
import sys


def command_line(*arguments):
    return [sys.executable, "-m", "pilothouse", *map(str, arguments)]


def pilothouse(*arguments, server=None, status=0, env=None):
    """The finished process, which must have exited with `status`."""
    address = ("--server", server.addr) if server else ()
    done = subprocess.run(
        command_line(*arguments, *address),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done
