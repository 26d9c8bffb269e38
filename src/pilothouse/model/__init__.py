"""The types that every layer shares, and the reducer that folds events into a session."""
