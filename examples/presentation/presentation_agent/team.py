"""A coordinator and four specialists who make a slide deck. Nothing here knows of Pilothouse."""

from html import escape

from google.adk.agents import Agent
from google.adk.models import BaseLlm
from google.adk.tools import AgentTool, ToolContext
from google.genai import types


async def write_slides(titles: list[str], bodies: list[str], tool_context: ToolContext) -> dict:
    """Save a new deck, given each slide's title and body."""
    if len(titles) != len(bodies):
        return {"error": f"There are {len(titles)} titles but {len(bodies)} bodies."}
    return await _save([list(slide) for slide in zip(titles, bodies, strict=True)], tool_context)


def read_slides(tool_context: ToolContext) -> dict:
    """Give each slide's title and body."""
    return {"slides": tool_context.state.get("slides", [])}


async def patch_slide(number: int, body: str, tool_context: ToolContext) -> dict:
    """Replace the body of one slide. The first is number 1."""
    slides = [list(slide) for slide in tool_context.state.get("slides", [])]
    if not 1 <= number <= len(slides):
        return {"error": f"The deck has {len(slides)} slides."}
    slides[number - 1][1] = body
    return await _save(slides, tool_context)


async def _save(slides: list[list[str]], context: ToolContext) -> dict:
    context.state["slides"] = slides
    page = '<!doctype html><meta charset="utf-8">' + "".join(
        f"<section><h1>{escape(title)}</h1><p>{escape(body)}</p></section>"
        for title, body in slides
    )
    artifact = types.Part.from_bytes(data=page.encode(), mime_type="text/html")
    await context.save_artifact("slides.html", artifact)
    return {"saved": "slides.html", "slides": len(slides)}


def build_team(model: str | BaseLlm) -> Agent:
    def specialist(name: str, job: str, *tools: object) -> AgentTool:
        agent = Agent(name=name, model=model, description=job, instruction=job, tools=list(tools))
        return AgentTool(agent)

    return Agent(
        name="coordinator",
        model=model,
        description="Makes a slide deck on any topic.",
        instruction=(
            "Make a slide deck on the user's topic. Call researcher for notes, then web_developer "
            "with those notes, then reviewer. If the review finds faults, call debugger with them. "
            "Then tell the user what the deck covers."
        ),
        tools=[
            specialist("researcher", "Give brief, factual notes on a topic."),
            specialist("web_developer", "Turn notes into a deck, with write_slides.", write_slides),
            specialist("reviewer", "Read the deck, and list its faults by slide.", read_slides),
            specialist("debugger", "Mend the faults in a review.", read_slides, patch_slide),
        ],
    )
