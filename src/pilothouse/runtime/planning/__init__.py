"""From the user's words to goals and a plan, and from a plan to its revision."""
