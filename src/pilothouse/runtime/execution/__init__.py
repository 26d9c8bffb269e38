"""Working through a plan: what starts when, and how each attempt ends."""
