"""Sends spans and events to a Pilothouse server, and brings its controls back."""

from pilothouse.client.client import Client
from pilothouse.client.config import ClientConfig
from pilothouse.client.sinks import ConsoleSink, GRPCSink
from pilothouse.client.span import Span

__all__ = ["Client", "ClientConfig", "ConsoleSink", "GRPCSink", "Span"]
