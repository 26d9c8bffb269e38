"""The microsite team. Each peer is a process that imports only its own module."""

from pathlib import Path

HOME = Path(__file__).resolve().parents[1]
FIXTURES, ASSETS = HOME / "fixtures", HOME / "assets"
#: Every delivery has it, so it also marks a folder as ours to write in.
REPORT = "delivery-report.json"


class Problem(Exception):
    """Something that whoever runs the example can put right."""
