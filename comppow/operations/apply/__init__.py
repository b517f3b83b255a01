"""`comppow apply`. Start at `holding`."""
