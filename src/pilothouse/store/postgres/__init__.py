"""A database that replicas share. Only `bulk` and `values` load without the `postgres` extra."""
