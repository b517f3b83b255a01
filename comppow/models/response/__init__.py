"""Time and power against a cap, fitted to measurements. Start at `fit`."""
