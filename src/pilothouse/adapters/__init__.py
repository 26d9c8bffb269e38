"""One module per kind of agent, each translating its hooks into gate calls."""
