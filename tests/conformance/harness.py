"""How a framework plugs in: a module in `harnesses/` with a subclass named `Harness`."""

from dataclasses import dataclass, field

from pilothouse.testing import ToolUse
from tests.support.mock_model import instructions

MODEL = "gpt-4o-mini"


@dataclass
class Spec:
    """An agent to build."""

    name: str
    #: Plain functions `(text: str) -> str`, sync or async, each with a name and a docstring.
    tools: list = field(default_factory=list)
    #: Agents that it calls as tools, and gets an answer back from.
    children: list = field(default_factory=list)

    @property
    def instructions(self):
        """Must be in its system prompt: that is how the mock knows who is asking."""
        return instructions(self.name)


class BaseHarness:
    #: Whether a later run with the same session id shows the model the earlier turns.
    keeps_history = True
    #: Whether its agents are gated when some other code in a run calls them.
    gated_anywhere = True
    #: Whether it reads a schema from a tool's signature, and converts arguments by it.
    has_schemas = True

    def __init__(self, url, tmp_path):
        #: The mock model's address, without "/v1".
        self.url = url
        self.tmp_path = tmp_path

    def build(self, spec, *, stream=False):
        """What a user would pass to `wrap`. With `stream`, the model must be asked to stream."""
        raise NotImplementedError

    async def run(self, runner, text, *, session_id, stream=False):
        """One turn, giving its `ExecutionOutcome`."""
        return await runner.run(text, session_id=session_id)

    async def run_bare(self, agent, text):
        """One turn of what `build` gave, through the framework alone, giving the answer's text."""
        raise NotImplementedError

    def use(self, tool, text):
        """How the model asks for a tool."""
        return ToolUse(tool, {"text": text})

    def delegate(self, child, text):
        """How the model asks for a child agent."""
        return ToolUse(child, {"text": text})

    def tool_name(self, tool):
        """The name under which the gate sees a tool."""
        return tool

    def lane(self, agent):
        return agent

    async def close(self):
        pass
