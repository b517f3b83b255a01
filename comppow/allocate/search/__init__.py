"""Choosing which settings to measure. Start at `exploration`."""
