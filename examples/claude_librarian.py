"""A Claude agent with a subagent, whose removals need a person.

Start `pilothouse serve`, run this, and answer the request in the console. It uses a real model:
set ANTHROPIC_API_KEY, and ANTHROPIC_BASE_URL if you go through a gateway.
"""

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    ClaudeSDKClient,
    create_sdk_mcp_server,
    tool,
)

import pilothouse

SHELF = {"Atlas of 1985", "Moby-Dick", "Tax Guide 2009"}


@tool("list_books", "Give every title on the shelf.", {})
async def list_books(arguments):
    return {"content": [{"type": "text", "text": "\n".join(sorted(SHELF))}]}


@tool("remove_book", "Throw a book away.", {"title": str})
async def remove_book(arguments):
    SHELF.remove(arguments["title"])
    return {"content": [{"type": "text", "text": "Removed."}]}


def make_client() -> ClaudeSDKClient:
    appraiser = AgentDefinition(
        description="Says which books are out of date.",
        prompt="List the shelf, and name the books that are out of date.",
        tools=["mcp__shelf__list_books"],
    )
    options = ClaudeAgentOptions(
        system_prompt="You keep a library. Ask the appraiser before you remove anything.",
        tools=["Agent"],
        allowed_tools=["Agent", "mcp__shelf"],
        mcp_servers={"shelf": create_sdk_mcp_server("shelf", tools=[list_books, remove_book])},
        agents={"appraiser": appraiser},
        setting_sources=[],
    )
    return ClaudeSDKClient(options)


runner = pilothouse.wrap(make_client, approve=["remove_*"], budget=pilothouse.Budget(cost_usd=1))
pilothouse.observe(runner, config=pilothouse.ClientConfig.from_environ())
outcome = runner.run_sync("Clear out what is out of date.")
print(outcome.output if outcome.success else outcome.reason)
print("On the shelf:", ", ".join(sorted(SHELF)))
