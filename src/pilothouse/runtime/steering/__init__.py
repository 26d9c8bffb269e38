"""Changing a live run: people's controls, and the ladder that answers findings."""
