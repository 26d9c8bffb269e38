"""All that follows behind ingest: search, drift, roll-ups, forwarding and deletion."""
