"""Recordings in progress. Start at `layout`."""
