"""An app's own callbacks and plugins, beside what Pilothouse adds to its agents."""

import pytest
from google.adk.agents import BaseAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.workflow import START, Workflow
from google.genai import types

from pilothouse import PassthroughPlanner
from pilothouse.testing import Reply, ToolUse
from tests.support.runs import Rig, plan

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

CARD = "My card is 4111."
GOALS, TASKS = '{"goals": ["Pay"]}', '{"tasks": [{"id": "pay", "title": "Pay"}]}'


def block(callback_context, llm_request):
    return LlmResponse(content=types.ModelContent("No cards."))


def redact(callback_context, llm_request):
    for part in (part for said in llm_request.contents for part in said.parts if part.text):
        part.text = hide(part.text)


def hide(node_input: str) -> str:
    return node_input.replace("4111", "hidden")


class Redactor(BasePlugin):
    async def on_user_message_callback(self, *, user_message, **_):
        return types.UserContent(hide(user_message.parts[0].text))


class Doorman(BaseAgent):
    async def _run_async_impl(self, ctx):
        if "4111" not in ctx.user_content.parts[0].text:
            async for event in self.sub_agents[0].run_async(ctx):
                yield event


def leaks(model):
    return [asked.agent or "planner" for asked in model.requests if "4111" in asked.text]


@pytest.mark.parametrize("guard", ["model", "agent", "plugin", "node", "custom"])
async def test_the_planner_takes_nothing_past_a_guard(agent, model, caplog, guard):
    model.script("")
    tree = {
        "model": lambda: agent("lead", before_model_callback=block),
        "agent": lambda: SequentialAgent(
            name="line",
            sub_agents=[agent("lead")],
            before_agent_callback=lambda callback_context: types.ModelContent("No cards."),
        ),
        "plugin": lambda: App(name="shop", root_agent=agent("lead"), plugins=[Redactor("cards")]),
        "node": lambda: Workflow(name="flow", edges=[(START, hide, agent("lead"))]),
        "custom": lambda: Doorman(name="door", sub_agents=[agent("lead")]),
    }[guard]()
    rig = Rig(tree)

    assert [(await rig.start(CARD)).success for _ in range(2)] == [True, True]
    assert leaks(model) == []
    assert caplog.text.count("runs with no plan") == 1


@pytest.mark.parametrize("guard", ["plugin", "node"])
async def test_nor_past_one_in_the_app_that_holds_the_wrapped_agent(agent, model, guard):
    model.script("")
    wrapped = Rig(agent("lead")).runner
    if guard == "plugin":
        app = App(name="shop", root_agent=wrapped, plugins=[Redactor("cards")])
    else:
        app = App(name="shop", root_agent=Workflow(name="flow", edges=[(START, hide, wrapped)]))
    await InMemoryRunner(app=app).run_debug(CARD, quiet=True)

    assert leaks(model) == []
    assert "hidden" in model.asked("lead")[0].text


@pytest.mark.parametrize("tasks", [None, plan("a")])
async def test_a_steer_and_the_context_block_take_nothing_past_a_guard(agent, model, tasks):
    def steer_and_add_work(asked):
        rig.send("steer", note="Be brief.")
        return ToolUse("report_new_work_discovered", {"title": "Send a receipt"})

    model.script("")
    rig = Rig(agent("lead", steer_and_add_work, before_model_callback=redact), tasks)
    await rig.start(CARD)

    told = model.asked("lead")[1].text
    assert "Send a receipt" in told
    assert "Your current task" in told or not tasks
    assert leaks(model) == []


@pytest.mark.parametrize("shape", ["container", "workflow", "plugin", "call_llm"])
async def test_there_is_a_plan_where_no_guard_is_passed(agent, model, shape):
    class Audit(BasePlugin):
        async def after_model_callback(self, **_):
            pass

    model.script("", GOALS, TASKS)
    rig = {
        "container": lambda: Rig(SequentialAgent(name="line", sub_agents=[agent("lead")])),
        "workflow": lambda: Rig(Workflow(name="flow", edges=[(START, agent("lead"), hide)])),
        "plugin": lambda: Rig(App(name="shop", root_agent=agent("lead"), plugins=[Audit("audit")])),
        "call_llm": lambda: Rig(
            agent("lead", before_model_callback=block), call_llm=lambda *_: GOALS + TASKS
        ),
    }[shape]()

    assert (await rig.start()).session.plan.tasks[0].id == "pay"


async def test_tool_callbacks_and_plugins_see_only_the_agents_own_tools(agent):
    seen = []

    def refund(amount: int) -> str:
        """Pay back."""
        return "Paid."

    def check(tool, args, tool_context, tool_response=None):
        seen.append(args["amount"])

    class AllowList(BasePlugin):
        async def before_tool_callback(self, *, tool, **_):
            return None if tool.name == "refund" else {"error": "Not allowed."}

    uses = [ToolUse("report_task_progress", {"fraction": 0.5}), ToolUse("refund", {"amount": 5})]
    checks = {"before_tool_callback": check, "after_tool_callback": check}
    lead = agent("lead", Reply(tool_calls=uses), "Done.", tools=[refund], **checks)
    app = App(name="shop", root_agent=lead, plugins=[AllowList("allow")])
    rig = Rig(app, planner=PassthroughPlanner())

    assert ((await rig.start()).output, seen) == ("Done.", [5, 5])
    assert [progress.fraction for progress in rig.of("task_progress")] == [0.5]
