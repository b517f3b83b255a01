"""Measuring settings on a whole job, or on a server under a load."""
