"""A run's one owner: it answers the gate, and holds the events, budget and approvals."""
