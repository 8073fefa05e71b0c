"""From the user's table to numbers: schema, table, bins, ranks, folds."""
