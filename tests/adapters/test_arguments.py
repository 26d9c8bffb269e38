"""What a person approves is what the tool gets, however its framework converts arguments."""

import asyncio
import itertools
import json
from enum import Enum
from typing import Annotated

import agents
import pydantic_ai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, tool
from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import pilothouse
from pilothouse.adapters.arguments import SchemaArguments, coerced
from pilothouse.testing import ToolUse
from tests.support.mock_model import instructions

agents.set_trace_processors([])

SCHEMA = {
    "type": "object",
    "properties": {
        "live": {"type": "boolean"},
        "copies": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 2},
        "tags": {"type": "array"},
        "name": {"type": "string"},
    },
}
_serials = itertools.count()


class Place(Enum):
    PROD = "prod"


class Order(BaseModel):
    live: bool = True
    place: Place = Place.PROD
    serial: int = Field(default_factory=lambda: next(_serials))


def calling(function, arguments):
    async def agent(prompt):
        return await function.ainvoke(arguments)

    return agent


def on_openai(rig, function_tool):
    model = agents.OpenAIResponsesModel("gpt-4o-mini", rig.client)
    return agents.Agent(
        "lead", instructions=instructions("lead"), model=model, tools=[function_tool]
    )


def on_pydantic(rig, function):
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=rig.client))
    return pydantic_ai.Agent(model, instructions=instructions("lead"), tools=[function])


def on_adk(rig, function):
    from google.adk.agents import Agent
    from google.adk.integrations.openai import OpenAILlm

    model = OpenAILlm(model="gpt-4o-mini", base_url=f"{rig.model.url}/v1", api_key="unused")
    return Agent(name="lead", instruction=instructions("lead"), model=model, tools=[function])


@pytest.mark.parametrize("framework", ["langchain", "openai", "pydantic", "adk"])
async def test_a_default_that_differs_each_time_is_made_once(rig, framework):
    async def ship(order: Order, note: str = "") -> str:
        """Ship."""
        rig.effects.append((order.model_dump(mode="json"), note))
        return "done"

    arguments = {"order": {"live": "yes"}}
    rig.model.script("lead", ToolUse("ship", arguments), "Done.")
    agent = {
        "langchain": lambda: calling(tool(ship), arguments),
        "openai": lambda: on_openai(rig, agents.function_tool(ship)),
        "pydantic": lambda: on_pydantic(rig, ship),
        "adk": lambda: on_adk(rig, ship),
    }[framework]()
    runner = rig.wrap(
        agent,
        planner=pilothouse.PassthroughPlanner(),
        approve=lambda _, a: a["order"]["place"] == "prod" and a["order"]["live"] is True,
    )
    run = asyncio.create_task(runner.run("Go."))
    _, shown = await rig.answer(arguments={"note": "edited"})

    assert ((await run).success, rig.effects) == (True, [(shown["order"], "edited")])


type Flag = bool
type Maybe[T] = T | None
type Amount = Annotated[Maybe[int], "dollars"]
type Tree = int | list[Tree]


async def test_adk_converts_arguments_whose_types_are_aliases(rig):
    async def pay(amount: Amount, tip: Maybe[float], live: Flag | None, parts: Tree) -> str:
        """Pay."""
        rig.effects.append({"amount": amount, "tip": tip, "live": live, "parts": parts})
        return "done"

    given = {"amount": "500", "tip": "1.5", "live": "false", "parts": [1]}
    rig.model.script("lead", ToolUse("pay", given), "Done.")
    runner = rig.wrap(on_adk(rig, pay), planner=pilothouse.PassthroughPlanner(), approve="pay")
    run = asyncio.create_task(runner.run("Go."))
    _, shown = await rig.answer()

    assert ((await run).success, rig.effects) == (True, [shown])
    assert shown == {"amount": 500, "tip": 1.5, "live": False, "parts": [1]}


def test_a_schema_is_read_through_the_references_that_aliases_leave_in_it():
    class Payment(BaseModel):
        amount: Amount
        tip: Maybe[float]
        live: Flag | None
        parts: Tree

    given = {"amount": "500", "tip": "1.5", "live": "true", "parts": "2"}
    shown = SchemaArguments(given, Payment.model_json_schema()).shown
    assert shown == Payment(**given).model_dump()


@pytest.mark.parametrize("target", ["#/properties/a", "#/$defs/gone", "other.json", "#/x/y", 7])
def test_a_reference_that_leads_nowhere_leaves_its_field_alone(target):
    schema = {"properties": {"a": {"$ref": target}, "b": {"type": "integer"}}, "x": []}
    assert SchemaArguments({"a": "1", "b": "2"}, schema).shown == {"a": "1", "b": 2}


async def test_a_parameter_that_stands_for_all_the_fields(rig):
    async def ship(order: Order) -> str:
        rig.effects.append(order.model_dump(mode="json"))
        return "done"

    rig.model.script("lead", ToolUse("ship", {"live": "yes"}), "Done.")
    run = rig.start(on_pydantic(rig, ship), approve=lambda _, a: a["live"] is True)
    _, shown = await rig.answer()

    assert ((await run).success, rig.effects) == (True, [shown])


@pytest.mark.parametrize("framework", ["langchain", "openai", "pydantic"])
async def test_a_tool_with_only_a_json_schema(rig, framework):
    async def ship(**arguments):
        rig.effects.append(arguments)
        return "done"

    def invoke(context, text):
        return ship(**json.loads(text))

    arguments = {"live": "true"}
    rig.model.script("lead", ToolUse("ship", arguments), "Done.")
    agent = {
        "langchain": lambda: calling(
            StructuredTool(name="ship", args_schema=SCHEMA, coroutine=ship), arguments
        ),
        "openai": lambda: on_openai(
            rig, agents.FunctionTool("ship", "", SCHEMA, invoke, strict_json_schema=False)
        ),
        "pydantic": lambda: on_pydantic(
            rig, pydantic_ai.Tool.from_schema(ship, "ship", "", SCHEMA)
        ),
    }[framework]()
    run = rig.start(agent, approve=lambda _, a: a["live"] is True)

    assert await rig.answer() == ("ship", {"live": True, "copies": 2})
    assert ((await run).success, rig.effects) == (True, [{"live": True}])


@pytest.mark.parametrize(("edit", "effects"), [(3, [3]), (-1, [])])
async def test_an_edit_of_a_field_with_an_alias_is_used_if_it_is_valid(rig, edit, effects):
    class Shipment(BaseModel):
        copies: Annotated[int, Field(alias="howMany", gt=0)] = 1

    @tool(args_schema=Shipment, description="Ship.")
    async def ship(copies):
        rig.effects.append(copies)

    run = rig.start(calling(ship, {"howMany": "2"}), approve="ship")
    assert await rig.answer(arguments={"copies": edit}) == ("ship", {"copies": 2})
    assert ((await run).success, rig.effects) == (bool(effects), effects)


async def test_an_edit_that_the_tools_schema_would_drop_refuses_the_call(rig):
    class Shipment(BaseModel):
        copies: Annotated[int, AfterValidator(lambda copies: max(copies, 5))]

    @tool(args_schema=Shipment, description="Ship.")
    async def ship(copies):
        rig.effects.append(copies)

    run = rig.start(calling(ship, {"copies": 2}), approve="ship")
    assert await rig.answer(arguments={"copies": 1}) == ("ship", {"copies": 5})
    assert "ignores the edit of 'copies'" in (await run).reason
    assert rig.effects == []


async def test_an_approval_does_not_cover_a_second_try(rig):
    @pilothouse.tool(approval=True, name="pay")
    async def transfer(amount):
        rig.effects.append(amount)
        raise TimeoutError

    @tool(description="Pay.")
    async def pay(amount: int):
        try:
            await transfer(amount)
        except TimeoutError:
            await transfer(amount)

    run = rig.start(calling(pay, {"amount": 7}), approve="pay")
    await rig.answer()
    await rig.answer("reject")
    assert ((await run).success, rig.effects) == (False, [7])


scalars = st.sampled_from(["true", "1", "[1]", "2.0"]) | st.text() | st.integers() | st.booleans()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from([*SCHEMA["properties"], "extra"]), scalars | st.none()))
def test_what_is_sent_is_what_was_shown_and_needs_no_more_conversion(fields):
    arguments = SchemaArguments(fields, SCHEMA)
    assert {"copies": 2} | arguments.sent == arguments.shown
    assert coerced(SCHEMA, arguments.sent) == arguments.sent
    assert arguments.sent.get("name") == fields.get("name")
