"""`comppow stages`. Start at `planning`; `job` runs a command under a plan."""
