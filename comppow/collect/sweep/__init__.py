"""Measuring settings on live GPUs. Start at `loop`."""
