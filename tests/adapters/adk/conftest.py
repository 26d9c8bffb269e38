import pytest
from google.adk.agents import Agent
from google.adk.integrations.openai import OpenAILlm

from tests.support.mock_model import MockModel, instructions


@pytest.fixture
def model():
    with MockModel() as mock:
        yield mock
    assert [fault for request in mock.requests for fault in request.faults] == []


@pytest.fixture
def agent(model):
    """`agent(name, *its scripted lines, **options)`"""
    llm = OpenAILlm(model="gpt-4o-mini", base_url=f"{model.url}/v1", api_key="unused")

    def build(name, *lines, **options):
        model.script(name, *lines)
        return Agent(name=name, model=llm, instruction=instructions(name), **options)

    return build
