"""Plans, and when they run. Start at `plan`."""
