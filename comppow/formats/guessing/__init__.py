"""The only readers that infer meaning from values or run names. Add none: ask for `--map` instead."""
