"""Programs that some tests need and a user's machine may lack."""

import os
import shutil
from pathlib import Path

import pytest

#: `.ci/run` sets this, so that no test is skipped there for want of a program.
REQUIRED = "PILOTHOUSE_TEST_ALL"


def need(program, *folders, package=None):
    """Its path, from `folders` or PATH. Without it the test is skipped, or in CI fails."""
    if found := shutil.which(
        program, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()])
    ):
        return Path(found).resolve()
    reason = f"{package or program} is not installed (no `{program}` on PATH)"
    return pytest.fail(reason) if os.environ.get(REQUIRED) else pytest.skip(reason)
