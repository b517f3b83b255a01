"""`comppow tune`. Start at `clock`, or at `ceiling` for `--power-ceiling`."""
