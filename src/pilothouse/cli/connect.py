"""`pilothouse connect`"""

import os
import shlex
from typing import Annotated, NamedTuple

import typer

from pilothouse.cli.remote import JsonOption, ServerOption, web_address
from pilothouse.cli.terminal import print_json
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.model.errors import UsageError
from pilothouse.model.text import suggestion


class Recipe(NamedTuple):
    what: str
    env: dict[str, str]
    install: str = ""
    #: To run once, as the program starts.
    code: str = ""


_PIP = "pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
_PYTHON = """\
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""
_VERCEL = """\
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { registerTelemetry } from "ai";

const provider = new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
process.once("beforeExit", () => provider.shutdown());
registerTelemetry(new OpenTelemetry());

// Name each agent where you call it: telemetry: { functionId: "researcher" }
// AI SDK 6 needs neither @ai-sdk/otel nor registerTelemetry. Pass this instead:
// experimental_telemetry: { isEnabled: true, functionId: "researcher" }
"""


def _openinference(what: str, package: str, instrumentor: str) -> Recipe:
    module = package.replace("-", "_")
    code = f"from openinference.instrumentation.{module} import {instrumentor}\n{_PYTHON}"
    install = f"{_PIP} openinference-instrumentation-{package}"
    return Recipe(what, {}, install, f"{code}{instrumentor}().instrument()\n")


RECIPES = {
    "otel": Recipe("any OpenTelemetry exporter, in any language", {}),
    "claude-code": Recipe(
        "Claude Code and the Claude Agent SDK",
        {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_LOG_USER_PROMPTS": "1",
            "OTEL_LOG_TOOL_DETAILS": "1",
            "OTEL_LOG_TOOL_CONTENT": "1",
        },
    ),
    "vercel-ai": Recipe(
        "the Vercel AI SDK",
        {},
        "npm install @ai-sdk/otel @opentelemetry/sdk-trace-node "
        "@opentelemetry/exporter-trace-otlp-http",
        _VERCEL,
    ),
    "adk": Recipe(
        "Google's Agent Development Kit",
        {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"},
        _PIP,
        _PYTHON,
    ),
    "langgraph": _openinference("LangGraph and LangChain", "langchain", "LangChainInstrumentor"),
    "openai-agents": _openinference(
        "the OpenAI Agents SDK", "openai-agents", "OpenAIAgentsInstrumentor"
    ),
    "pydantic-ai": Recipe(
        "Pydantic AI", {}, _PIP, f"from pydantic_ai import Agent\n{_PYTHON}Agent.instrument_all()\n"
    ),
    "smolagents": _openinference("smolagents", "smolagents", "SmolagentsInstrumentor"),
    "strands": Recipe("Strands Agents", {}, _PIP, _PYTHON),
}
_ALIASES = {
    "claude": "claude-code",
    "vercel": "vercel-ai",
    "langchain": "langgraph",
    "otlp": "otel",
}
#: The token stays in its variable, and out of the terminal's scrollback.
_HEADERS = "OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20${PILOTHOUSE_TOKEN}"


def connect(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(RECIPES)}.")] = "",
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """Print the settings that send a tool's OpenTelemetry here.

    Only shell commands go to standard output, so this works: eval "$(pilothouse connect NAME)"
    """
    if not name:
        _list(as_json)
        return
    if (recipe := RECIPES.get(_ALIASES.get(name.lower(), name.lower()))) is None:
        hint = suggestion(name.lower(), RECIPES) or f" The names are: {', '.join(RECIPES)}."
        raise UsageError(f"There are no settings for {name!r}.{hint}")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": str(web_address(server)),
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        **recipe.env,
    }
    secret = dict([_HEADERS]) if os.environ.get("PILOTHOUSE_TOKEN") else {}
    if as_json:
        print_json({"env": env | secret, "install": recipe.install, "code": recipe.code})
        return
    for variable, value in env.items():
        typer.echo(f"export {variable}={shlex.quote(value)}")
    for variable, value in secret.items():
        typer.echo(f'export {variable}="{value}"')
    if recipe.code:
        typer.echo(
            f"\nInstall:\n\n{recipe.install}\n\nAs your program starts:\n\n{recipe.code}", err=True
        )


def _list(as_json: bool) -> None:
    if as_json:
        print_json({name: recipe.what for name, recipe in RECIPES.items()})
        return
    for name, recipe in RECIPES.items():
        typer.echo(f"pilothouse connect {name:<15}# {recipe.what}")
