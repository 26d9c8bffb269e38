"""The presentation team, wrapped: it also has goals, a plan and drift detection."""
