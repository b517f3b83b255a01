"""All the nodes of one job. One process leads, and the others follow it through files in the shared store.

Start at `leader`. `launchers` says which process is which, and `share` is what each does with its own GPUs.
"""
