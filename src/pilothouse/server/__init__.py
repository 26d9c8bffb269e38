"""HTTP and WebSocket routes, live fan-out and control routing."""
