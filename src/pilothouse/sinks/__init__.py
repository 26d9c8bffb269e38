"""Event sinks and journals, with their readers."""
