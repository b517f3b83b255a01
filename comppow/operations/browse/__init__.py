"""Reading the store, for `list`, `show` and the dashboard. Start at `items`."""
