"""Agents on call: the gate runs in a worker, and the run's owner in the server."""
