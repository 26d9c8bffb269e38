"""The scripted team that the demo command runs."""
