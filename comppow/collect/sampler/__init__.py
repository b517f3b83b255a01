"""Sampling GPUs in a process of its own. Start at `capture`; `link` talks to `process`, which runs `polling`."""
