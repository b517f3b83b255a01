"""`comppow advise`. Start at `job` for a command, or at `recorded` for files and stored items."""
