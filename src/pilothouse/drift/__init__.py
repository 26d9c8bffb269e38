"""Finds signs that an agent is off track, from its steps alone."""

from pilothouse.drift.monitor import Monitor
from pilothouse.drift.step import Step
from pilothouse.model.drift import DriftKind, Finding, Severity

__all__ = ["DriftKind", "Finding", "Monitor", "Severity", "Step"]
