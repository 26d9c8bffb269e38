import asyncio
import functools
import logging
import subprocess
import sys

import pytest

import pilothouse
from pilothouse import Budget, CallableAdapter, LLMPlanner, PassthroughPlanner, UsageError
from pilothouse.runtime.protocols import AgentTraits
from pilothouse.testing import ScriptedModel


class Shouter:
    async def __call__(self, prompt):
        return prompt.upper()


@pytest.mark.parametrize(
    "agent",
    [
        Shouter(),
        Shouter().__call__,
        lambda prompt, model="m", temperature=0: prompt.upper(),
        lambda task, session, tools: session.input.upper(),
        lambda task, session=None, tools=None: task.title.upper(),
        functools.partial(lambda how, prompt: how(prompt), str.upper),
    ],
)
async def test_functions_are_told_apart_by_their_parameters(agent):
    assert (await pilothouse.run(agent, "go")).output == "GO"


def test_what_cannot_be_wrapped_is_named():
    with pytest.raises(TypeError, match="Can't wrap 42"):
        pilothouse.wrap(42)
    with pytest.raises(UsageError, match=r"\(a, b\) can't be an agent"):
        pilothouse.wrap(lambda a, b: "")
    with pytest.raises(TypeError, match="budgett"):
        pilothouse.wrap(str.upper, budgett=1)
    with pytest.raises(TypeError, match="Did you mean 'session_id'"):
        pilothouse.wrap(str.upper).run_sync("go", sesion_id="s")


def test_defaults_and_overrides(caplog):
    caplog.set_level(logging.DEBUG, "pilothouse")
    adapter, mine, model = CallableAdapter(str.upper), PassthroughPlanner(), ScriptedModel()
    plain = pilothouse.wrap(adapter)
    assert (plain.agent, type(plain.planner)) == (adapter, PassthroughPlanner)
    assert [record.levelname for record in caplog.records] == ["DEBUG"]
    assert isinstance(pilothouse.wrap(adapter, call_llm=model).planner, LLMPlanner)
    assert pilothouse.wrap(adapter, call_llm=model, planner=mine).planner is mine


def test_a_safety_option_that_cannot_be_enforced_is_refused(caplog):
    adapter = CallableAdapter(str.upper)
    adapter.traits = AgentTraits(
        unsupported={"tokens": "It reports none."}, tool_names=["send"], hosted_tools=["search"]
    )
    with pytest.raises(UsageError, match="It reports none"):
        pilothouse.wrap(adapter, budget=Budget(tokens=1))
    with pytest.raises(UsageError, match="provider runs"):
        pilothouse.wrap(adapter, approve="*")
    pilothouse.wrap(adapter, approve=["send", "sned"])
    (warning,) = caplog.messages
    assert (
        "approve='sned' matches none of the tools that can be seen. Did you mean 'send'?" in warning
    )


def test_a_pattern_for_a_function_that_is_no_tool_is_warned_of(caplog):
    pilothouse.tool(name="wire_money")(str.upper)
    pilothouse.wrap(str.upper, approve=["wire_*", "plain_function"])
    (warning,) = caplog.messages
    assert "approve='plain_function' matches none" in warning
    assert "a nested agent's tool, or one that is not imported yet, that tool will be" in warning


def test_the_scripted_model_reports_surplus_calls_and_unused_replies():
    model = ScriptedModel()
    assert not pilothouse.wrap(model.complete_sync).run_sync("hello").success
    with pytest.raises(AssertionError, match=r"script has ended.*hello"):
        model.assert_done()
    with pytest.raises(AssertionError, match="1 replies were not used"), ScriptedModel("a"):
        pass


def test_importing_loads_no_framework_server_or_database():
    program = (
        "import sys; from pilothouse import *; print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = "fastapi uvicorn websockets sqlalchemy sqlite3 pydantic openai anthropic langgraph grpc"
    assert not set(heavy.split()) & set(loaded)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("control", pilothouse.ControlChannel),
        ("steerer", pilothouse.DefaultSteerer),
        ("planner", pilothouse.Plan(tasks=[])),
        ("sinks", pilothouse.InMemorySink()),
        ("budget", 5),
        ("on_waiting", 3),
        ("approve", True),
        ("approval_timeout", None),
    ],
)
def test_an_option_of_the_wrong_kind_is_named(option, value):
    with pytest.raises(UsageError, match=option):
        pilothouse.wrap(str.upper, **{option: value})


async def test_a_failure_in_a_task_group_is_named():
    async def fail(error):
        raise error

    async def nested():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(ValueError("no such order")))

    async def agent(prompt):
        async with asyncio.TaskGroup() as group:
            group.create_task(nested())

    def many(prompt):
        raise ExceptionGroup("batch", [OSError("full"), OSError("full"), *map(KeyError, range(5))])

    assert (await pilothouse.run(agent, "Go.")).reason.endswith(": ValueError: no such order")
    reason = (await pilothouse.run(many, "Go.")).reason
    assert reason.endswith("failed: OSError: full; KeyError: 0; KeyError: 1; and 3 more")


@pytest.mark.parametrize("mapping", [dict, frozendict])
def test_one_odd_key_does_not_spoil_an_answer(mapping):
    outcome = pilothouse.wrap(lambda prompt: mapping({(1, 2): "x", "b": 1})).run_sync("Go.")
    assert outcome.output == '{"(1, 2)":"x","b":1}'
