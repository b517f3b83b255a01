"""AMD GPUs, through the driver's files and amdsmi. Start at `discovery`, then `sensor` or `control`."""
