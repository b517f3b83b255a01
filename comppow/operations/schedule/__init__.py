"""Plans and their schedule. Start at `plans` for one run, or at `scheduler` for the service."""
