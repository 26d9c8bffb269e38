import psutil
import pytest

from tests.conformance.harnesses.claude import options_for
from tests.support.mock_model import MockModel, instructions


@pytest.fixture
def model():
    with MockModel() as mock:
        yield mock
    assert [fault for request in mock.requests for fault in request.faults] == []
    assert [child for child in psutil.Process().children() if child.name() == "claude"] == []


@pytest.fixture
def options(model, tmp_path):
    def build(**given):
        return options_for(model.url, tmp_path, **{"system_prompt": instructions("lead")} | given)

    return build
