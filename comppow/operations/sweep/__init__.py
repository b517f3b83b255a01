"""`comppow sweep`. Start at `running`."""
