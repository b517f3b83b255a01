"""`comppow budget`. Start at `planning`."""
