"""`comppow import` and `comppow metrics import`. Start at `files`."""
