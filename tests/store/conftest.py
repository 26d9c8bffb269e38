from contextlib import closing

import pytest

from pilothouse.store.store import Store
from tests.support.databases import location


@pytest.fixture
def store(tmp_path):
    with closing(Store(location(tmp_path))) as opened:
        yield opened
