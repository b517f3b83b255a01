"""The search's model of settings that it has not measured. Start at `posterior`."""
