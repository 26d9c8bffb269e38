"""What ADK keeps for a user, when `run` is given none."""

import pytest
from google.adk.runners import InMemoryRunner
from google.adk.tools import ToolContext
from google.genai import types

from pilothouse import PassthroughPlanner, wrap
from pilothouse.adapters.adk import conversation
from pilothouse.testing import ToolUse


async def remember(tool_context: ToolContext) -> str:
    """Keep the user's name."""
    tool_context.state["user:name"] = "Ann"
    await tool_context.save_artifact("user:name.txt", types.Part(text="Ann"))
    await tool_context.add_session_to_memory()
    return "Kept."


async def recall(tool_context: ToolContext) -> str:
    """Say where the user's name is kept."""
    places = {
        "state": tool_context.state.get("user:name"),
        "files": await tool_context.list_artifacts(),
        "memory": (await tool_context.search_memory("Ann")).memories,
    }
    tool_context.actions.skip_summarization = True
    return " ".join(place for place, found in places.items() if found) or "nowhere"


EVERYWHERE = "state files memory"


@pytest.fixture
def lead(agent):
    return agent("lead", ToolUse("remember"), "Hello.", tools=[remember, recall])


@pytest.fixture
def recalled(model):
    async def ask(runner, **options):
        model.script("lead", ToolUse("recall"))
        return (await runner.run("Who am I?", **options)).raw["result"]

    return ask


@pytest.mark.parametrize("given", [lambda tree: tree, InMemoryRunner], ids=["tree", "runner"])
@pytest.mark.parametrize(("user", "shared"), [({}, "nowhere"), ({"user_id": "a"}, EVERYWHERE)])
async def test_sessions_share_only_a_user_that_is_named(lead, recalled, given, user, shared):
    runner = wrap(given(lead), planner=PassthroughPlanner())
    await runner.run("I am Ann.", session_id="a", **user)

    assert await recalled(runner, session_id="a", **user) == EVERYWHERE
    assert await recalled(runner, session_id="b", **user) == shared


@pytest.mark.parametrize(("user", "left"), [({}, "nowhere"), ({"user_id": "ann"}, EVERYWHERE)])
async def test_a_dropped_session_takes_its_own_user_with_it(
    lead, recalled, monkeypatch, user, left
):
    monkeypatch.setattr(conversation, "MAX_SESSIONS", 1)
    runner = wrap(lead, planner=PassthroughPlanner())
    await runner.run("I am Ann.", session_id="a", **user)
    for session_id in ("/not/a/name/for/files", "b"):
        assert (await runner.run("Hello.", session_id=session_id)).success

    assert await recalled(runner, session_id="a", **user) == left


async def test_a_session_that_the_callers_runner_has_for_adks_usual_user_goes_on(lead, recalled):
    theirs = InMemoryRunner(lead)
    await theirs.run_debug("I am Ann.", user_id="user", session_id="a", quiet=True)
    runner = wrap(theirs, planner=PassthroughPlanner())

    assert await recalled(runner, session_id="a") == EVERYWHERE
    assert await recalled(runner, session_id="b") == "nowhere"
