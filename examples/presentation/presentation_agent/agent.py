"""Observed: the coordinator routes the work, and the console shows it and takes controls."""

from google.adk.apps import App
from google.adk.models import BaseLlm
from google.adk.runners import InMemoryRunner

from pilothouse import Client, ClientConfig
from pilothouse.adapters.adk import TelemetryPlugin
from presentation_agent.model import ScriptedLlm, chosen_model
from presentation_agent.team import build_team


def build_app(model: str | BaseLlm) -> App:
    client = Client("presentation", framework="adk", config=ClientConfig.from_environ())
    plugins = [TelemetryPlugin(client)]
    return App(name="presentation_agent", root_agent=build_team(model), plugins=plugins)


def build_runner(mock: bool = False) -> InMemoryRunner:
    """An ADK runner. With `mock`, the model is the script, at full speed."""
    return InMemoryRunner(app=build_app(ScriptedLlm() if mock else chosen_model()))


app = build_app(chosen_model())
