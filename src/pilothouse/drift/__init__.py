"""Finds signs that an agent is off track, from its steps alone."""

from pilothouse.drift.calibration import calibrate
from pilothouse.drift.detector import Detector, Role, Signal, detector
from pilothouse.drift.detectors import DEFAULT_DETECTORS
from pilothouse.drift.monitor import Monitor
from pilothouse.drift.profile import Profile
from pilothouse.drift.step import Step
from pilothouse.drift.trail import Mark, Trail
from pilothouse.model.drift import DriftKind, Finding, Severity

__all__ = [
    "DEFAULT_DETECTORS",
    "Detector",
    "DriftKind",
    "Finding",
    "Mark",
    "Monitor",
    "Profile",
    "Role",
    "Severity",
    "Signal",
    "Step",
    "Trail",
    "calibrate",
    "detector",
]
