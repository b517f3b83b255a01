"""`comppow record`. Start at `job` for a command, or at `block` for Python code."""
