import pytest

from tests.adapters.langgraph.graphs import Deck


@pytest.fixture
def deck():
    return Deck()
