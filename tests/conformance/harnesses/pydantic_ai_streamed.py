"""Pydantic AI with every model call streamed."""

from tests.conformance.harnesses import pydantic_ai


class Harness(pydantic_ai.Harness):
    always_streams = True
