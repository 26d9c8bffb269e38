"""Alerts: noticing what rules ask for, acting on it, and telling people."""
