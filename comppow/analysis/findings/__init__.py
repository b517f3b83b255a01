"""Waste that one recording shows. Start at `waste`."""
