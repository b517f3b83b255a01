"""`comppow recommend` and `comppow predict`. Start at `from_sweep`."""
