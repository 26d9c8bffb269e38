"""The way in: mask, store, digest."""
