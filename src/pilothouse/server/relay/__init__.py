"""The relay as part of a server, and alone."""
