"""The Claude Agent SDK, with the CLI that it bundles, and children as subagents."""

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    ClaudeSDKClient,
    create_sdk_mcp_server,
    tool,
)

from pilothouse.testing import ToolUse
from tests.conformance.harness import BaseHarness


def options_for(url, folder, **options):
    """For a CLI that talks to the mock, and reads and writes nothing outside `folder`."""
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CONFIG_DIR": str(folder),
        "CLAUDE_CODE_TMPDIR": str(folder),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    }
    return ClaudeAgentOptions(
        **{"model": "claude-sonnet-4-5", "tools": ["Agent"], "allowed_tools": ["Agent", "mcp__app"]}
        | options
        | {"cwd": folder, "setting_sources": [], "env": env | options.get("env", {})}
    )


def served(*functions):
    def serve(function):
        async def handler(arguments):
            return {"content": [{"type": "text", "text": await function(**arguments)}]}

        return tool(function.__name__, function.__doc__ or "A tool.", {"text": str})(handler)

    return {"app": create_sdk_mcp_server("app", tools=[serve(function) for function in functions])}


class Harness(BaseHarness):
    gated_anywhere = False
    has_schemas = False

    def build(self, spec, *, stream=False):
        options = options_for(
            self.url,
            self.tmp_path,
            system_prompt=spec.instructions,
            mcp_servers=served(*(t for agent in (spec, *spec.children) for t in agent.tools)),
            agents={c.name: AgentDefinition("Helps.", c.instructions) for c in spec.children},
        )
        return lambda: ClaudeSDKClient(options)

    async def run_bare(self, agent, text):
        async with agent() as client:
            await client.query(text)
            return [message async for message in client.receive_response()][-1].result

    def use(self, tool, text):
        return ToolUse(self.tool_name(tool), {"text": text})

    def delegate(self, child, text):
        return ToolUse("Agent", {"subagent_type": child, "description": text, "prompt": text})

    def tool_name(self, tool):
        return f"mcp__app__{tool}"

    def lane(self, agent):
        return "claude" if agent == "lead" else agent
