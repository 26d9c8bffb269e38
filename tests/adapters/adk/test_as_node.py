"""A wrapped agent as the node of a workflow that is not wrapped."""

import pytest
from google.adk.events import RequestInput
from google.adk.workflow import START, FunctionNode, RetryConfig, Workflow
from google.adk.workflow._errors import NodeTimeoutError
from google.genai import types
from pydantic import BaseModel

from pilothouse.testing import Reply
from tests.adapters.adk.test_as_agent import Host, wrapped

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TWICE = RetryConfig(max_attempts=2, initial_delay=0.01)


class Count(BaseModel):
    n: int


class Name(BaseModel):
    name: str


@pytest.fixture
def outputs():
    return []


@pytest.fixture(params=["bare", "wrapped"])
def flow(request, outputs):
    def end(node_input):
        outputs.append(node_input)

    def build(node, before=(), after=end):
        node = node if request.param == "bare" else wrapped(node).runner
        return Host(Workflow(name="flow", edges=[(START, *before, node, after)]))

    return build


async def test_it_times_out(agent, flow):
    with pytest.raises(NodeTimeoutError):
        await flow(agent("slow", Reply("Late.", seconds=1), timeout=0.2)).turn()


async def test_it_is_retried(agent, flow, outputs):
    await flow(agent("count", "Bad.", '{"n":1}', retry_config=TWICE, output_schema=Count)).turn()
    assert outputs == [{"n": 1}]


async def test_a_parallel_workers_retries_are_not_multiplied(agent, flow, model):
    def items():
        return ["one"]

    options = {"retry_config": TWICE, "output_schema": Count, "parallel_worker": True}
    with pytest.raises(ValueError, match="Count"):
        await flow(agent("count", *["Bad."] * 4, **options), before=[items]).turn()
    assert len(model.requests) == 2


async def test_its_state_is_checked(flow):
    def note(ctx):
        ctx.state["other"] = 1

    with pytest.raises(TypeError, match="other"):
        await flow(FunctionNode(func=note, state_schema=Count)).turn()


def test_its_edges_are_checked(agent, flow):
    with pytest.raises(ValueError, match="does not match"):
        flow(agent("count", output_schema=Count), after=agent("name", input_schema=Name))


async def test_a_node_that_is_not_rerun_gives_the_reply_as_its_output(flow, outputs):
    def ask():
        yield RequestInput(message="How many?")

    host = flow(FunctionNode(func=ask))
    [request] = [call for event in await host.turn() for call in event.get_function_calls()]
    reply = types.FunctionResponse(id=request.id, name=request.name, response={"n": 2})
    await host.turn(types.Part(function_response=reply))

    assert outputs == [{"n": 2}]
