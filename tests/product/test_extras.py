import sys

import pytest

from pilothouse import UsageError
from pilothouse.workers.loading import load


def test_an_agent_whose_framework_is_missing_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "langchain_core", None)
    (tmp_path / "needy.py").write_text("import langchain_core")
    with pytest.raises(UsageError, match=r'langchain_core.* pip install "\.\[langgraph\]"'):
        load(f"{tmp_path}/needy.py:graph")


def test_a_missing_module_of_ones_own_is_not_taken_for_a_framework(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "agents", None)
    with pytest.raises(UsageError, match="Can't import") as raised:
        load("agents:writer")
    assert "extra" not in str(raised.value)
