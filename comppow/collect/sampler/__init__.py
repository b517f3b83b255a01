"""The process that reads a node's sensors. Start at `capture` to use it, or at `process` for what it runs."""
