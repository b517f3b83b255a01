"""Job accounts: rows from a history in `history`, rows to jobs in `combining`, and sums in `totals`."""
