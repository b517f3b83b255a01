"""Prometheus. `exposition` serves a node's power, and `client` reads a server's history."""
