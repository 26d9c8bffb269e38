"""Sends spans and events to the server, and receives its controls."""
