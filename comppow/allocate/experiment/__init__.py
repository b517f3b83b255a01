"""The statistics of an experiment: what pairs of readings show, and what to test next. Start at `trial`."""
