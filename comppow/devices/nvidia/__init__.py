"""NVIDIA GPUs, through NVML. Start at `discovery`, then `sensor` or `control`."""
