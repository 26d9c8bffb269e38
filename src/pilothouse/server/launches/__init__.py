"""Runs that the server owns, and the workers that do their tasks."""
