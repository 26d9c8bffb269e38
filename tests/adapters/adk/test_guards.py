"""An app's own callbacks and plugins, beside what Pilothouse adds to its agents."""

import pytest
from google.adk.apps import App
from google.adk.plugins import BasePlugin

from pilothouse import PassthroughPlanner
from pilothouse.testing import Reply, ToolUse
from tests.support.runs import Rig

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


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
