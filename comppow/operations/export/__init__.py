"""`comppow export`. Start at `targets`."""
