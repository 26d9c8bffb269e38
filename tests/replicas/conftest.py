from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.server import Server


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """`start(url, count, *options)` starts that many replicas at the same moment."""

    def together(url, count, *options):
        folder = tmp_path_factory.mktemp("replicas")
        with ThreadPoolExecutor() as pool:
            made = [Server(folder, "--db", url, *options) for _ in range(count)]
            started.extend(made)
            return list(pool.map(stack.enter_context, made))

    started = []
    with ExitStack() as stack:
        yield together
        assert [each.output for each in started if "Traceback" in each.output] == []
