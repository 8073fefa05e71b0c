"""The forest format with its prediction, and the single-tree learners."""
