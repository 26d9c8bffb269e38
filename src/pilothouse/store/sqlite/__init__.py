"""The embedded database: one file for the tables, and one for the search index."""
