"""The presentation team as plain ADK, shown in the console by a plugin."""
