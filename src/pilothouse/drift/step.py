"""What the detectors are shown."""

from dataclasses import dataclass


@dataclass(slots=True)
class Step:
    """One finished thing that an agent did, or that a user said."""

    #: "tool", "llm", "user" or "handoff".
    kind: str
    agent: str = ""
    #: The tool, the model, or the agent handed to.
    name: str | None = None
    #: A tool's arguments as JSON. None where the content was not captured.
    input: str | None = None
    #: A tool's result or error, a model's reply or a user's words. None where not captured.
    output: str | None = None
    error: bool = False
    #: As hex. Findings point back to it.
    span_id: str = ""
    #: A model call's, in its provider's words.
    finish_reason: str = ""
    #: The reply asks for a tool, so it is not the last word.
    calls_tools: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    #: The most tokens that the model takes in, where known.
    context_window: int = 0
