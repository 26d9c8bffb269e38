"""Runs a plan and stands between an agent and its calls."""
