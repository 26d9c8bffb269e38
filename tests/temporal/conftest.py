import os

import pytest

from tests.support.temporal import temporal  # noqa: F401


@pytest.fixture(autouse=True)
def _no_settings_of_the_developers(monkeypatch):
    pytest.importorskip("temporalio")
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
