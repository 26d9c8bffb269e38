"""A session's tool calls as a state diagram."""
