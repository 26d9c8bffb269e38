"""LangChain's chat models and tools, wherever in a run they are called."""

from pilothouse.adapters.langchain import models, threads, tools


def install() -> None:
    models.install()
    tools.install()
    threads.install()
