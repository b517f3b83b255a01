"""`comppow jobs`: who used and wasted how much energy. Start at `ranking`."""
