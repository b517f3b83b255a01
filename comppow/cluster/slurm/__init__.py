"""Slurm. Start at `hooks` for the Prolog and Epilog, or at `fan_out` for a plan's job arrays."""
