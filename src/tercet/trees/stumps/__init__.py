"""Many stumps on one table, for AdaBoost."""
